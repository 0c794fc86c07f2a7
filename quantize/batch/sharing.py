"""One palette for all the files of a run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quantize.arrays import Uint8Array
from quantize.batch.dispatch import Dispatcher, Task
from quantize.batch.in_place import has_only_table_colors, has_table_prefix, is_already_converted
from quantize.batch.job import Job
from quantize.batch.outcome import Outcome
from quantize.batch.replacement import restore_orientation
from quantize.color.pixels import MAX_COLORS, TRANSPARENT
from quantize.context import limit_alpha_levels
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis, analyze_histogram, analyze_image
from quantize.engine.distinct import find_distinct
from quantize.engine.fit.table import build_color_table
from quantize.engine.histogram import Histogram, merge_histograms
from quantize.engine.tiles.fit import build_tiled_table
from quantize.engine.tiles.grid import TileSet, collect_tiles, merge_tile_sets
from quantize.errors import Message, OutputError
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.reading.input_formats import IMAGE_SUFFIXES
from quantize.formats.reading.loading import load_image
from quantize.formats.reading.sources import read_bytes, read_raster, wrap_input_errors
from quantize.formats.writing.formats import choose_output_format, get_path_format
from quantize.model.palette import ColorTable
from quantize.model.settings import Settings
from quantize.policy.params import choose_shared_params

# The counts of an image of this size are not scaled.
_REFERENCE_PIXELS = 1 << 16
_MAX_PENDING_TILE_SETS = 16


class _FileAnalysis(NamedTuple):
    analysis: ImageAnalysis
    stored_table: Uint8Array | None
    is_already_converted: bool
    tiles: TileSet | None


def build_shared_table(
    planned: list[Job | Outcome], settings: Settings, dispatcher: Dispatcher
) -> ColorTable | None:
    """Return the table, or None if no file needs one.

    Skipped files count too, so that a resumed run gets the same table.
    """
    tasks, existing_outputs = [], []
    for job in planned:
        if isinstance(job, Job):
            tasks.append(Task(job.source, settings._replace(format=job.format)))
        elif job.output:
            format_name = get_path_format(job.output, settings.format)
            tasks.append(Task(job.input, settings._replace(format=format_name)))
            existing_outputs.append(job.output)
    is_in_place = any(isinstance(job, Job) and job.stamp is not None for job in planned)
    stored_tables: dict[bytes, Uint8Array] = {}
    are_all_converted, has_video = True, False
    tile_sets: list[TileSet] = []

    def iter_histograms() -> Iterator[Histogram]:
        nonlocal are_all_converted, has_video
        for result in dispatcher.run_tasks(partial(_analyze_file, is_in_place=is_in_place), tasks):
            if isinstance(result, Outcome):
                continue
            are_all_converted &= result.is_already_converted
            has_video |= result.analysis.is_video
            if result.stored_table is not None:
                stored_tables[result.stored_table.tobytes()] = result.stored_table
            histogram = result.analysis.histogram
            if result.tiles:
                factor = np.float32(_compute_weight(histogram))
                tile_sets.append(result.tiles._replace(weights=factor * result.tiles.weights))
                if len(tile_sets) > _MAX_PENDING_TILE_SETS:
                    tile_sets[:] = [merge_tile_sets(tile_sets)]
            yield (
                histogram.scale_counts(_compute_weight(histogram)) if len(tasks) > 1 else histogram
            )

    histogram = merge_histograms(iter_histograms())
    if not len(histogram.colors):  # Every file is unreadable, and each will report that.
        return None
    analysis = analyze_histogram(histogram, has_video)
    params = choose_shared_params(analysis, settings)
    subpalette_count = tiling.subpalette_count if (tiling := settings.palette.tiling) else 1
    if (
        is_in_place
        and are_all_converted
        and len(histogram.colors) <= subpalette_count * params.color_count
        and _are_same_table(list(stored_tables.values()), len(histogram.colors))
    ):
        return None
    if tile_sets:
        table = build_tiled_table(merge_tile_sets(tile_sets), settings.palette)
    else:
        table = build_color_table(analysis, settings.palette, params.color_count, params.is_widened)
    for path in existing_outputs:
        _check_output_table(path, table)
    return table.seal_entries()


def _analyze_file(source: Path | bytes, settings: Settings, is_in_place: bool) -> _FileAnalysis:
    raster = convert_to_srgb(load_image(source, settings.input))
    if is_in_place and settings.palette.tiling:  # The tiles are those of the stored pixels.
        with wrap_input_errors(None):
            raster = restore_orientation(raster, read_bytes(source))
    is_animated = raster.frame_count > 1
    format = choose_output_format(settings.format, raster.source.default_format, is_animated)
    limited = limit_alpha_levels(raster, format, settings.palette.fixed_table)
    is_converted = is_already_converted(raster, settings, None)
    tiles = collect_tiles(limited, tiling) if (tiling := settings.palette.tiling) else None
    return _FileAnalysis(analyze_image(limited, settings), raster.source.table, is_converted, tiles)


def _are_same_table(tables: list[Uint8Array], min_length: int) -> bool:
    """GIF and TIFF pad their tables, so only the length of the shortest is compared."""
    length = min(map(len, tables), default=MAX_COLORS)
    return min_length <= length and all(
        np.array_equal(table[:length, :3], tables[0][:length, :3]) for table in tables
    )


def _compute_weight(histogram: Histogram) -> float:
    """Return a factor on the counts, so that a sprite does not lose its colors to a large image."""
    visible_count = histogram.counts[histogram.colors != TRANSPARENT].sum() or _REFERENCE_PIXELS
    factor = (_REFERENCE_PIXELS / visible_count) ** (1 - tuning.SHARED_WEIGHT_EXPONENT)
    return float(factor)


def _check_output_table(path: Path, table: ColorTable) -> None:
    """Raise OutputError unless the existing output at `path` has `table`."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise OutputError(Message("{} does not tell which palette it has; use `force`", path))
    raster = read_raster(path, frame=0)
    if raster.source.table is None:
        colors = find_distinct(next(raster.iter_frames()).pixels.reshape(-1))
        has_table = has_only_table_colors(colors, table)
    else:
        has_table = has_table_prefix(raster.source.table, table.output_rgba)
    if not has_table:
        problem = "{} has another palette, as the inputs or options have changed; use `force`"
        raise OutputError(Message(problem, path))
