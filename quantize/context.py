"""An analyzed image with its settings and output format: all that every encoding of it shares."""

from collections.abc import Callable
from typing import NamedTuple

from quantize.color.pixels import MAX_COLORS, TRANSPARENT, has_translucent
from quantize.engine.analysis import ImageAnalysis, analyze_image
from quantize.engine.fit.table import build_color_table
from quantize.engine.prepare import binarize_alpha, resample_raster
from quantize.engine.timing import get_stored_durations
from quantize.formats.writing.formats import (
    OutputFormat,
    check_format_support,
    check_transparent_entries,
)
from quantize.model.palette import ColorTable
from quantize.model.raster import Raster
from quantize.model.settings import Settings


class EncodeJob(NamedTuple):
    """What stays the same when a search resizes the image."""

    settings: Settings
    format: OutputFormat
    shared_table: ColorTable | None = None
    """If set, it replaces the palette that the image would get."""
    on_trial: Callable[[], None] = lambda: None
    """Called after each trial of a search, to report progress."""


class EncodeContext(NamedTuple):
    original: Raster
    raster: Raster
    """`original` with only the alpha levels that the format and the palette can hold."""
    analysis: ImageAnalysis
    fixed_table: ColorTable | None
    """The shared, user-supplied or tiled table. None if each trial fits one."""
    job: EncodeJob

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @property
    def format(self) -> OutputFormat:
        return self.job.format

    @property
    def max_color_count(self) -> int:
        settings, colors = self.settings.palette, self.analysis.histogram.colors
        color_count = settings.get_max_color_count(self.analysis.is_video)
        # The writer adds a transparent entry, through which a frame skips unchanged pixels.
        needs_spare_entry = (
            self.raster.frame_count > 1
            and self.fixed_table is None
            and colors[0] != TRANSPARENT
            and len(colors) > color_count == MAX_COLORS > len(settings.locked_colors)
        )
        return color_count - bool(needs_spare_entry)

    @property
    def color_count_range(self) -> tuple[int, int]:
        """The lowest and highest palette size that are worth a trial."""
        if self.fixed_table is not None:
            return self.max_color_count, self.max_color_count
        locked_count = len(self.settings.palette.locked_colors)
        high = min(self.max_color_count, max(2, len(self.analysis.histogram.colors) + locked_count))
        return min(max(2, locked_count + 1), high), high


def build_context(original: Raster, job: EncodeJob) -> EncodeContext:
    """Analyze `original`. Raise OutputError if the job's format cannot hold it."""
    settings, format, shared_table, _ = job
    check_format_support(format, original, settings.palette.required_colors, settings.scale)
    if original.frame_count > 1 and (original.source.is_video or settings.target):
        original = _drop_unwritten_frames(original, format)
    raster = limit_alpha_levels(original, format, settings.palette.fixed_table)
    analysis = analyze_image(raster, settings)
    fixed_table = None
    if shared_table is not None:
        fixed_table = _limit_table_alpha(shared_table, format)
    elif tiling := settings.palette.tiling:
        from quantize.engine.tiles.fit import build_tiled_table
        from quantize.engine.tiles.grid import collect_tiles

        fixed_table = build_tiled_table(collect_tiles(raster, tiling), settings.palette)
    elif settings.palette.fixed_table is not None:
        color_count = settings.palette.get_max_color_count(analysis.is_video)
        fixed_table = build_color_table(analysis, settings.palette, color_count)
    if fixed_table and fixed_table.tiling:
        check_transparent_entries(format, fixed_table.colors)
    return EncodeContext(original, raster, analysis, fixed_table, job)


def _drop_unwritten_frames(raster: Raster, format: OutputFormat) -> Raster:
    """Each frame is encoded over the previous one, so the writer must not drop any."""
    timeline = format.build_timeline(get_stored_durations(raster))
    if len(timeline) == raster.frame_count:
        return raster
    return resample_raster(raster, timeline, (raster.width, raster.height))


def limit_alpha_levels(raster: Raster, format: OutputFormat, table: ColorTable | None) -> Raster:
    """Make alpha binary if `format` or the user's `table` has no levels between."""
    has_binary_table = table is not None and not has_translucent(table.colors)
    return binarize_alpha(raster) if format.alpha_level_count == 2 or has_binary_table else raster


def _limit_table_alpha(table: ColorTable, format: OutputFormat) -> ColorTable:
    """With binary alpha no pixel takes a translucent entry, so such an entry is written opaque."""
    if format.alpha_level_count != 2:
        return table
    output_rgba = table.output_rgba.copy()
    output_rgba[output_rgba[:, 3] > 0, 3] = 255
    return table._replace(output_rgba=output_rgba)
