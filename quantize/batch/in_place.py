"""Decide which inputs `in_place` may replace, and which are already converted."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from quantize.arrays import Uint8Array
from quantize.batch.job import Job
from quantize.batch.outcome import Outcome, make_failed_outcome, make_skipped_outcome
from quantize.batch.overwrite_policy import OverwritePolicy
from quantize.batch.walk import InputFile
from quantize.color.pixels import TRANSPARENT, Pixels, pack_pixels, snap_to_grid
from quantize.color.spaces import SPACES
from quantize.engine.distinct import group_values
from quantize.engine.histogram import build_raster_histogram
from quantize.errors import InputError, Message, OptionError, format_option
from quantize.formats.atomic import get_file_stamp
from quantize.formats.reading.containers import FileInfo
from quantize.formats.reading.sources import read_file_info, wrap_input_errors
from quantize.formats.writing.formats import FORMATS, PNG
from quantize.model.palette import ColorTable
from quantize.model.raster import Raster
from quantize.model.settings import PaletteSettings, Settings

NO_LOSSLESS_GAIN_NOTE = "no smaller indexed file with the same values was found"
"""The note on a kept file that `quality` could reduce. The command counts these notes."""
ALREADY_INDEXED_NOTE = Message("it already has a palette; use `output` to reduce it further")

_COLOR_BUDGET_OPTIONS = ("colors", "palette", "quality", "max_size")
_PIXEL_CHANGING_OPTIONS = (
    *("resize", "fps", "loop", "background", "alpha_threshold", "keep", "bits", "shared_palette"),
    *("subpalettes", "min_region", "transparent_index"),
    *("dither", "dither_method", "dither_strength", "dither_mix"),
)
_WRITE_PERMISSION_BITS = 0o222


def is_lossless_request(keywords: Mapping[str, Any]) -> bool:
    """Return True if `keywords` has no color budget. An option that changes pixels then raises.

    Loss is opt-in, because no score can distinguish a photo from a mask or a height map.
    """
    if any(keywords.get(name) is not None for name in _COLOR_BUDGET_OPTIONS):
        return False
    for name in _PIXEL_CHANGING_OPTIONS:
        if (value := keywords.get(name)) is not None and value is not False:
            template = "`in_place` alone is lossless; with {}, add `quality` 90 or `colors`"
            raise OptionError(Message(template, format_option(name)))
    return True


def plan_in_place(
    input_files: list[InputFile], settings: Settings, policy: OverwritePolicy
) -> list[Job | Outcome]:
    """Return a Job for each replaceable file, and a skipped or failed Outcome for each other."""
    if settings.input.frame is not None:
        raise OptionError(
            Message("`in_place` and `frame` cannot be used together: other frames would be lost")
        )
    cumulative = {"trim": settings.input.trim, "rotate": settings.input.rotate}
    for name, is_set in {**cumulative, "scale": settings.scale > 1}.items():
        if is_set:
            raise OptionError(
                Message(
                    "`in_place` and {} cannot be used together: each run would apply it again",
                    format_option(name),
                )
            )
    seen_real_paths: set[str] = set()

    def plan_file(input_file: InputFile) -> Job | Outcome:
        path = input_file.path
        if input_file.error:
            return make_failed_outcome(path, input_file.error)
        is_from_directory = input_file.root is not None
        real_path = os.path.realpath(path)
        stamp = get_file_stamp(path)
        try:
            contents = _read_replacement_info(path)
        except InputError as error:
            return make_failed_outcome(path, error, is_unsupported=True)
        if policy.is_option_file(path):
            return make_skipped_outcome(
                path, None, Message("it is the `palette` or `weights` file")
            )
        if real_path in seen_real_paths:
            return make_skipped_outcome(path, None, "it is the same file as another input")
        if is_from_directory and path.is_symlink():  # The target may be outside the directory.
            return make_skipped_outcome(path, None, "it is a symbolic link")
        seen_real_paths.add(real_path)
        if contents.has_high_bit_depth:
            return make_skipped_outcome(path, None, describe_loss("samples of more than 8 bits"))
        if not os.access(path, os.W_OK) or not path.stat().st_mode & _WRITE_PERMISSION_BITS:
            return make_skipped_outcome(path, None, "it has no write permission")
        if reason := _find_unsupported_reason(path, contents, settings.format):
            if is_from_directory:
                return make_skipped_outcome(path, None, reason)
            return make_failed_outcome(path, reason, is_unsupported=True)
        output = Path(real_path) if path.is_symlink() else path
        return Job(path, output, contents.format.name, stamp=stamp)

    return [plan_file(input_file) for input_file in input_files]


def _read_replacement_info(path: Path) -> FileInfo:
    """Return the file's properties, with any content that only a rewrite would lose."""
    from quantize.formats.preservation import find_unpreserved_content

    file_info = read_file_info(path)
    if file_info.extra_content or file_info.format.name not in FORMATS:
        return file_info
    with wrap_input_errors(os.fspath(path)):
        extra_content = find_unpreserved_content(path.read_bytes(), file_info.format.name)
    return file_info._replace(extra_content=extra_content)


def _find_unsupported_reason(
    path: Path, contents: FileInfo, requested_format: str | None
) -> str | None:
    """Return the reason why the file at `path` cannot be replaced, or None if it can."""
    input_format = contents.format.name
    if input_format not in FORMATS:
        return Message(
            "`in_place` keeps the format, and {} cannot store the result", input_format.upper()
        )
    if requested_format not in (None, input_format):
        return Message(
            "`in_place` keeps the format, but the file is {} and `format` is {}",
            input_format.upper(),
            requested_format,
        )
    if contents.extra_content:
        return describe_loss(contents.extra_content)
    if contents.page_count > 1:
        return describe_loss("additional pages")
    if path.stat().st_nlink > 1:
        return Message("it has other hard links, which `in_place` would not update")
    return None


def describe_loss(content: str) -> Message:
    return Message("it contains {}, which `in_place` would lose", content)


def is_already_converted(
    raster: Raster, settings: Settings, shared_table: ColorTable | None
) -> bool:
    """Return True if the file of `raster` already satisfies `settings` and `shared_table`.

    With tiles, `raster` must be in its stored orientation.
    `quality` is not checked: a score is relative to the input, so each run would add more loss.
    """
    palette = settings.palette
    max_size = settings.target.max_size if settings.target else None
    is_too_large = max_size and (raster.source.file_size or 0) > max_size
    if raster.source.is_altered or not raster.source.is_palette_encoded or is_too_large:
        return False
    colors, table = build_raster_histogram(raster, None).colors, raster.source.table
    if palette.bits and not palette.fixed_table:
        entries = colors if table is None else pack_pixels(table)
        if not np.array_equal(snap_to_grid(entries, palette.bits), entries):
            return False
    if palette.tiling:
        if shared_table and not (
            has_only_table_colors(colors, shared_table)
            and has_table_prefix(table, shared_table.output_rgba)
        ):
            return False
        if FORMATS[settings.format or PNG.name].stores_indices:
            return _has_subpalettes(raster, palette, bool(colors[0] == TRANSPARENT))
        return _fits_subpalette_counts(raster, palette, colors)
    has_extra_transparent_entry = palette.uses_whole_fixed_table and colors[0] == TRANSPARENT
    if len(colors) > palette.max_color_count + has_extra_transparent_entry:
        return False
    if settings.min_region_size > 1 and _has_small_regions(raster, settings.min_region_size):
        return False
    if (required_table := shared_table or palette.fixed_table) is not None:
        needs_whole_table = shared_table is not None or palette.uses_whole_fixed_table
        return has_only_table_colors(colors, required_table) and (
            not needs_whole_table or _has_entries(raster, required_table.output_rgba)
        )
    return _has_entries(raster, palette.locked_rgba)


def _has_entries(raster: Raster, rgba: Uint8Array, first_index: int = 0) -> bool:
    """Return True if the stored table has the (n, 4) `rgba` from `first_index` on.

    Alpha counts only for the entries that a pixel uses: a TIFF stores no other entry's alpha.
    """
    table, index_raster = raster.source.table, raster.source.index_raster
    if table is None or index_raster is None:
        return True
    if not has_table_prefix(table[first_index:], rgba):
        return False
    mismatches = first_index + np.flatnonzero(table[first_index:, 3][: len(rgba)] != rgba[:, 3])
    return not len(mismatches) or not any(
        np.isin(pixels.astype(np.uint8), mismatches).any()
        for pixels, _ in index_raster.iter_frames()
    )


def _has_subpalettes(raster: Raster, palette: PaletteSettings, has_transparency: bool) -> bool:
    """Return True if `raster` has every sub-palette, and each of its tiles uses only one."""
    from quantize.engine.tiles.fit import list_shared_entries
    from quantize.engine.tiles.grid import split_tiles

    table, index_raster, tiling = raster.source.table, raster.source.index_raster, palette.tiling
    assert tiling is not None
    subpalette_size = palette.max_color_count
    entry_count = tiling.subpalette_count * subpalette_size
    if table is None or index_raster is None or len(table) < entry_count:
        return False
    for pixels, _ in index_raster.iter_frames():
        tiles = split_tiles(pixels.astype(np.uint8) // np.uint16(subpalette_size), tiling)
        if tiles.max() >= tiling.subpalette_count or (tiles != tiles[:, :, :1, :1]).any():
            return False
    shared_rgba, _ = list_shared_entries(palette, has_transparency)
    first_indices = range(0, entry_count, subpalette_size)
    return all(_has_entries(raster, shared_rgba, index) for index in first_indices)


def _fits_subpalette_counts(raster: Raster, palette: PaletteSettings, colors: Pixels) -> bool:
    """Return True if neither the image, with `colors`, nor a tile has too many colors.

    Without indices, no more can be checked: the search for sub-palettes may miss existing ones,
    and fitting them again would add loss on each run.
    """
    from quantize.engine.tiles.fit import list_shared_entries
    from quantize.engine.tiles.grid import split_tiles

    assert palette.tiling is not None
    _, shared = list_shared_entries(palette, bool(colors[0] == TRANSPARENT))
    free_count = palette.max_color_count - len(shared)
    if (~np.isin(colors, shared)).sum() > palette.tiling.subpalette_count * free_count:
        return False
    for pixels, _ in raster.iter_frames():
        tiles = split_tiles(pixels, palette.tiling)
        rows = np.sort(tiles.reshape(-1, tiles[0, 0].size))
        is_counted = ~np.isin(rows, shared)
        is_counted[:, 1:] &= rows[:, 1:] != rows[:, :-1]
        if is_counted.sum(axis=1).max() > free_count:
            return False
    return True


def _has_small_regions(raster: Raster, min_size: int) -> bool:
    """Return True if `raster`, of at most 256 colors, has a region under `min_size` pixels."""
    from quantize.engine.regions import merge_small_regions

    for pixels, _ in raster.iter_frames():
        colors, labels = group_values(pixels.reshape(-1))
        indices = labels.astype(np.uint8).reshape(pixels.shape)
        if (merge_small_regions(pixels, indices, colors, SPACES["rgb"], min_size) != indices).any():
            return True
    return False


def has_only_table_colors(colors: Pixels, table: ColorTable) -> bool:
    return set(colors.tolist()) <= {TRANSPARENT, *pack_pixels(table.output_rgba).tolist()}


def has_table_prefix(stored_table: Uint8Array | None, prefix: Uint8Array) -> bool:
    """Return True if `stored_table` starts with the RGB values of `prefix`. Both are (n, 4).

    GIF and TIFF pad their tables. WebP exposes none, so None matches any `prefix`.
    """
    return stored_table is None or np.array_equal(stored_table[: len(prefix), :3], prefix[:, :3])
