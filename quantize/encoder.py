"""The one encoder: EncodeParams in, an indexed image out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from quantize.context import EncodeContext
from quantize.engine.color_index import ColorIndex, build_color_index
from quantize.engine.fit.table import build_color_table
from quantize.engine.remap import Remapped, remap_raster
from quantize.engine.temporal_denoise import denoise_frames
from quantize.model.palette import ColorTable
from quantize.model.params import Artifacts, EncodeParams
from quantize.parallel import lazy_property

if TYPE_CHECKING:
    from quantize.engine.fit.local_limits import LimitFitter
    from quantize.engine.metrics.artifacts import ArtifactMeter
    from quantize.engine.refine.refiner import Refiner

# An animation's local artifacts are measured on this many frames together.
_MEASURED_FRAME_COUNT = 4
_ESTIMATE_COMPRESSION_LEVEL = 1


class Candidate:
    """One encoding of an image. Its file is written on first use."""

    def __init__(self, context: EncodeContext, params: EncodeParams, remapped: Remapped) -> None:
        self.context = context
        self.params = params
        self.remapped = remapped
        self.scores: dict[tuple[int, float], float] = {}
        """By frame index and backdrop, as far as they have been computed."""
        self.artifacts: Artifacts | None = None
        """Set when they are first measured."""

    @lazy_property
    def file(self) -> bytes:
        return self._write_file(self.context.settings.compression_level)

    @lazy_property
    def estimated_size(self) -> int:
        """Bytes at a faster compression level than that of `file`."""
        is_slow = self.context.settings.compression_level > _ESTIMATE_COMPRESSION_LEVEL
        if not (is_slow and self.context.format.has_compression_levels):
            return len(self.file)
        return len(self._write_file(_ESTIMATE_COMPRESSION_LEVEL))

    def measure_frames_size(self, frame_indices: Sequence[int]) -> int:
        """Return the `estimated_size` of only these frames."""
        frames, coded_frames = self.remapped.frames, self.remapped.coded_frames
        selected = self.remapped._replace(
            frames=[frames[index] for index in frame_indices],
            durations=[self.remapped.durations[index] for index in frame_indices],
            coded_frames=[coded_frames[index] for index in frame_indices if coded_frames],
        )
        return Candidate(self.context, self.params, selected).estimated_size

    def _write_file(self, compression_level: int) -> bytes:
        image = self.remapped.enlarge_frames(self.context.settings.scale).to_indexed(
            self.context.original.tags
        )
        return self.context.format.write(image, compression_level)


class Encoder:
    """Encodes one image any number of times. Caches make it faster, and never change a result."""

    def __init__(self, context: EncodeContext, palette_source: Encoder | None = None) -> None:
        """The encoder of a sample takes its palettes from `palette_source`, that of the image."""
        self.context = context
        self._palette_source = palette_source
        self._palettes: dict[tuple[int, bool, Artifacts | None], ColorTable] = {}
        self._unrefined: dict[EncodeParams, Remapped] = {}
        self._last_candidate: Candidate | None = None

    def build_palette(self, params: EncodeParams) -> ColorTable:
        if self._palette_source:
            return self._palette_source.build_palette(params)
        context, key = self.context, (params.color_count, params.is_widened, params.limits)
        if key not in self._palettes and params.limits:
            self._palettes[key] = self._extend_palette(params, params.limits)
        elif key not in self._palettes:
            self._palettes[key] = context.fixed_table or build_color_table(
                context.analysis, context.settings.palette, params.color_count, params.is_widened
            )
        return self._palettes[key]

    def encode_image(self, params: EncodeParams) -> Candidate:
        """Build the palette, give every pixel an index, and apply the refinement passes."""
        if self._last_candidate and self._last_candidate.params == params:
            return self._last_candidate
        self._last_candidate = None
        unrefined_params = params._replace(refine_passes=())
        remapped = self._unrefined.get(unrefined_params) or self._remap_pixels(params)
        if params.refine_passes:
            self._unrefined = {unrefined_params: remapped}  # Each holds a byte for every pixel.
            remapped = self._refiner.refine_image(remapped, params.refine_passes)
        elif params.dither and params.dither.is_refined:
            self._unrefined[unrefined_params] = remapped
        self._last_candidate = Candidate(self.context, params, remapped)
        return self._last_candidate

    def is_same_encoding(self, first: EncodeParams, second: EncodeParams) -> bool:
        """Return True if the two differ only in limits that changed no entry."""
        return first._replace(limits=None) == second._replace(limits=None) and np.array_equal(
            self.build_palette(first).colors, self.build_palette(second).colors
        )

    def measure_artifacts(self, candidate: Candidate) -> Artifacts:
        if candidate.artifacts is None:
            frames, table = candidate.remapped.frames, candidate.remapped.table
            frame_indices = self.context.raster.sample_frame_indices(_MEASURED_FRAME_COUNT)
            indices = np.vstack([frames[index] for index in frame_indices])
            is_dithered = candidate.remapped.dither_method is not None
            candidate.artifacts = self._meter.measure_artifacts(indices, table.colors, is_dithered)
        return candidate.artifacts

    def can_meet_limits(self, params: EncodeParams) -> bool:
        """Return True if the nearest entries of the palette of `params` meet its limits."""
        assert params.limits is not None
        return self._build_fitter(params.limits).meets_limits(self.build_palette(params).colors)

    def _build_fitter(self, limits: Artifacts) -> LimitFitter:
        from quantize.engine.fit.local_limits import LimitFitter

        context = self.context
        return LimitFitter(self._meter.samples, limits, context.analysis, context.settings.palette)

    def _extend_palette(self, params: EncodeParams, limits: Artifacts) -> ColorTable:
        fitted = self.build_palette(params._replace(limits=None)).colors
        colors = self._build_fitter(limits).extend_palette(fitted, self.context.max_color_count)
        return ColorTable.from_fit(colors, self.context.settings.palette.locked_rgba)

    def _remap_pixels(self, params: EncodeParams) -> Remapped:
        context, raster = self.context, self.context.raster
        min_region_size = context.settings.min_region_size
        if params.denoise_threshold:
            raster = denoise_frames(raster, params.denoise_threshold)
        histogram, space_name = context.analysis.histogram, context.settings.palette.space
        table = self.build_palette(params)
        remapped = remap_raster(
            raster, histogram, table, params, space_name, min_region_size, lambda: self._color_index
        )
        return remapped if raster is context.original else remapped._replace(input_color_count=None)

    @lazy_property
    def _color_index(self) -> ColorIndex:
        return build_color_index(next(self.context.raster.iter_frames()).pixels.reshape(-1))

    @lazy_property
    def _meter(self) -> ArtifactMeter:
        from quantize.engine.metrics.artifacts import ArtifactMeter

        frames = [
            frame.pixels for frame in self.context.raster.sample_frames(_MEASURED_FRAME_COUNT)
        ]
        return ArtifactMeter(np.vstack(frames) if len(frames) > 1 else frames[0])

    @lazy_property
    def _refiner(self) -> Refiner:
        from quantize.engine.refine.refiner import Refiner

        context = self.context
        return Refiner(context.raster, context.analysis.histogram, context.settings.palette)
