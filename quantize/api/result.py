"""The Quantized type."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from quantize.api.measure import compute_stats
from quantize.api.palette import Palette
from quantize.arrays import Uint8Array
from quantize.color.pixels import count_alpha_levels, has_alpha, pack_pixels
from quantize.context import EncodeJob
from quantize.engine.metrics.measures import compute_min_frame_score
from quantize.errors import Message, OutputError
from quantize.formats.atomic import write_all, write_atomically
from quantize.formats.reading.sources import StrPath, get_source_name
from quantize.formats.writing.formats import (
    C_HEADER,
    FORMATS,
    PNG,
    check_format_support,
    check_transparent_entries,
    choose_output_format,
    get_path_format,
    parse_format_name,
    validate_sheet_path,
)
from quantize.formats.writing.pillow import build_paletted_image, encode_with_pillow
from quantize.model.palette import ColorTable
from quantize.model.raster import Raster
from quantize.model.settings import Settings
from quantize.model.stats import Stats
from quantize.parallel import lazy_property
from quantize.pipeline import PipelineResult, run_pipeline, serialize_image

_MAX_NOTEBOOK_SIDE_PIXELS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Quantized:
    """An image reduced to a palette. The file and the statistics are made on first use."""

    _pipeline_result: PipelineResult
    _settings: Settings
    _seconds: float
    _input_paths: tuple[str, ...]
    """Absolute paths of the files that were read: the images, then the palettes."""
    _title: str

    @lazy_property
    def indices(self) -> Uint8Array:
        """Read-only indices into the palette: (h, w), or (frames, h, w) for an animation."""
        frames = self._pipeline_result.remapped.frames
        indices = frames[0].view() if len(frames) == 1 else np.stack(list(frames))
        indices = indices[0] if self._pipeline_result.original.source.is_color_rows else indices
        indices.flags.writeable = False
        return indices

    @lazy_property
    def palette(self) -> Palette:
        """The file's table, in its order, with each entry's share of the pixels."""
        table, counts = self._pipeline_result.remapped.table, self._pipeline_result.remapped.counts
        return Palette(table.output_rgba, table.names, (counts / counts.sum()).tolist())

    @property
    def counts(self) -> list[int]:
        """The number of pixels that have each index."""
        return [int(count) for count in self._pipeline_result.remapped.counts.tolist()]

    @property
    def durations(self) -> list[float]:
        """Milliseconds for each frame."""
        return self._pipeline_result.remapped.durations.copy()

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings about the input, and whether an indexed one was renumbered."""
        return (*self._pipeline_result.original.source.notes, *self._pipeline_result.notes)

    @lazy_property
    def score(self) -> float:
        """SSIMULACRA2 against the original; for an animation, the lowest of any frame."""
        result = self._pipeline_result
        if result.score is None:
            return compute_min_frame_score(result.original, result.remapped)
        return result.score

    @lazy_property
    def stats(self) -> Stats:
        """The statistics of the file that `to_bytes()` gives."""
        return compute_stats(self._pipeline_result, self.to_bytes, self._seconds)

    @lazy_property
    def _file(self) -> bytes:
        return serialize_image(self._pipeline_result)

    def to_array(self) -> Uint8Array:
        """Return uint8 RGB, or RGBA if the palette has alpha, in the shape of `indices`."""
        return self.palette.colors[self.indices]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the pixels are built from `indices`, so they are always a copy")
        return np.asarray(self.to_array(), dtype)

    def to_pil(self, frame: int = 0) -> Image.Image:
        """Return one frame as a mode P image."""
        return build_paletted_image(
            self._pipeline_result.remapped.frames[frame],
            self._pipeline_result.remapped.table.output_rgba,
        )

    def to_bytes(self, format: str | None = None) -> bytes:
        """Return the file, or the same pixels in another format.

        A target is searched again for that format, and translucency is fitted again for GIF.
        """
        result = self._pipeline_result
        other = result.format if format is None else FORMATS[parse_format_name(format)]
        if other == result.format:
            return self._file
        original, entries = (
            result.unscaled or result.original,
            pack_pixels(result.remapped.table.output_rgba),
        )
        if (
            self._settings.target
            or (other.is_raw and (has_alpha(entries) or self._settings.palette.bits))
            or count_alpha_levels(entries) > other.alpha_level_count
            or (original.tags.gamma or original.tags.chromaticity)
            or (result.keeps_indices and has_alpha(entries))  # It may have several of alpha 0.
        ):
            return serialize_image(run_pipeline(original, EncodeJob(self._settings, other)))
        check_format_support(other, result.original, entries)
        if result.remapped.table.tiling:
            check_transparent_entries(other, entries)
        return serialize_image(result._replace(format=other, file=None))

    def save(
        self, target: StrPath | IO[bytes], format: str | None = None, *, in_place: bool = False
    ) -> None:
        """Write, or atomically replace, a file in the format of its suffix.

        A file that the image or the palette came from is replaced only with `in_place`.
        """
        if not isinstance(target, str | os.PathLike):
            suffix = Path(get_source_name(target) or "").suffix
            write_all(target, self.to_bytes(format or suffix or None))
            return
        path, result = Path(target), self._pipeline_result
        if format:
            format = parse_format_name(format)
        elif path.suffix.lower() in result.format.suffixes:
            format = result.format.name  # Two formats share the suffix .bmp.
        format, image = get_path_format(path, format), self
        if format == C_HEADER.name:
            tags = result.original.tags._replace(name=path.stem)
            original, unscaled = result.original._replace(tags=tags), result.unscaled
            unscaled = unscaled and unscaled._replace(tags=tags)
            result = result._replace(original=original, unscaled=unscaled, file=None)
            image = replace(self, _pipeline_result=result)
        data = image.to_bytes(format)
        if not in_place:
            self._check_not_input(path)
        write_atomically(path.resolve(), data)

    def preview(self, path: StrPath | None = None) -> Image.Image:
        """Return a sheet with before and after, the largest error, the palette and statistics."""
        from quantize.views.preview import draw_preview_sheet

        result = self._pipeline_result
        sheet = draw_preview_sheet(self._title, result.original, result.remapped, self.stats)
        if path is not None:
            self._check_not_input(Path(path))
            write_atomically(validate_sheet_path(path), encode_with_pillow(sheet, "Png"))
        return sheet

    def _check_not_input(self, path: Path) -> None:
        if path.exists() and any(map(path.samefile, filter(os.path.exists, self._input_paths))):
            raise OutputError(Message("{}: is an input, which only `in_place` replaces", path))

    def __repr__(self) -> str:
        original = self._pipeline_result.original
        frames = f", {original.frame_count} frames" if original.frame_count > 1 else ""
        return f"<Quantized {original.width}x{original.height}{frames}, {len(self.palette)} colors>"

    def _repr_png_(self) -> bytes:
        image = self.to_pil()
        if max(image.size) <= _MAX_NOTEBOOK_SIDE_PIXELS:
            result = self._pipeline_result._replace(format=PNG, compression_level=1, file=None)
            return serialize_image(result)
        from quantize.views.sheet import fit_image

        return encode_with_pillow(fit_image(image, (_MAX_NOTEBOOK_SIDE_PIXELS,) * 2), "Png")


def quantize_raster(
    raster: Raster,
    settings: Settings,
    start_time: float,
    name: str | None = None,
    shared_table: ColorTable | None = None,
    on_trial: Callable[[], None] = lambda: None,
    input_paths: Iterable[StrPath] = (),
) -> Quantized:
    """Run the pipeline on a raster whose loading began at `start_time`. `name` is its title."""
    format = choose_output_format(
        settings.format, raster.source.default_format, raster.frame_count > 1
    )
    result = run_pipeline(raster, EncodeJob(settings, format, shared_table, on_trial))
    seconds = time.perf_counter() - start_time
    title = os.path.basename(name or "Preview")
    return Quantized(result, settings, seconds, tuple(map(os.path.abspath, input_paths)), title)
