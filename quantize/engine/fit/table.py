"""Building an image's color table: fitted, supplied by the user, or picked from a chart."""

from __future__ import annotations

import numpy as np

from quantize.color.pixels import MAX_COLORS, TRANSPARENT, Pixels, pack_pixels
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis
from quantize.engine.fit.adaptive_palette import fit_palette
from quantize.engine.histogram import Histogram
from quantize.errors import InputError, Message
from quantize.model.palette import ColorTable
from quantize.model.settings import PaletteSettings


def build_color_table(
    analysis: ImageAnalysis, settings: PaletteSettings, color_count: int, is_widened: bool = False
) -> ColorTable:
    """Return at most `color_count` entries, including a transparent one if the image needs it."""
    settings, histogram = settings._replace(max_color_count=color_count), analysis.histogram
    has_transparency = bool(histogram.colors[0] == TRANSPARENT)
    if has_transparency:
        _check_transparent_entry_fits(histogram, settings)
    if settings.fixed_table is None:
        colors = fit_palette(analysis, settings, is_widened)
        return ColorTable.from_fit(colors, settings.locked_rgba)
    table = settings.fixed_table
    if table.is_first_also_opaque:
        table = _add_opaque_first_entry(table, has_transparency)
    if not settings.uses_whole_fixed_table:
        table = _pick_entries(histogram, table, settings, has_transparency)
    return (_add_transparent_entry(table) if has_transparency else table).seal_entries()


def is_coarse_palette(visible_colors: Pixels, is_fitted: bool = False) -> bool:
    """Return True if the entries are so few or so far apart that their dots are visible."""
    if len(visible_colors) <= tuning.COARSE_COLOR_COUNT:
        return True
    if is_fitted:
        return False
    points = SPACES["perceptual"].to_points(visible_colors, True)
    distances_sq = ((points[:, :, None] - points[:, None, :]) ** 2).sum(axis=0)
    np.fill_diagonal(distances_sq, np.inf)
    median_spacing_sq = np.sort(distances_sq.min(axis=0))[len(visible_colors) // 2]
    return bool(median_spacing_sq > tuning.COARSE_SPACING**2)


def _add_opaque_first_entry(table: ColorTable, has_transparency: bool) -> ColorTable:
    """Make entry 0 opaque; if the image needs it transparent, append an opaque copy instead."""
    if has_transparency and len(table.colors) == MAX_COLORS:
        return table
    if has_transparency:
        table = table.select_entries(np.arange(len(table.colors) + 1) % len(table.colors))
    output_rgba = table.output_rgba.copy()
    output_rgba[-1 if has_transparency else 0, 3] = 255
    return table._replace(colors=pack_pixels(output_rgba), output_rgba=output_rgba)


def _check_transparent_entry_fits(histogram: Histogram, settings: PaletteSettings) -> None:
    locked_count = int((settings.locked_colors != TRANSPARENT).sum())
    min_color_count = 1 + max(locked_count, int(histogram.colors[-1] != TRANSPARENT))
    if settings.max_color_count < min_color_count:
        problem = (
            "transparency takes one entry, so `colors` must be at least {}; or use `background`"
        )
        raise InputError(Message(problem, min_color_count))


def _pick_entries(
    histogram: Histogram, chart: ColorTable, settings: PaletteSettings, has_transparency: bool
) -> ColorTable:
    """Return the best visible entries of `chart`, and its transparent one if that is needed."""
    from quantize.engine.fit.chart import select_chart_colors

    transparent = np.flatnonzero(chart.colors == TRANSPARENT)[: 1 if has_transparency else 0]
    if len(chart.colors) + has_transparency - len(transparent) <= settings.max_color_count:
        return chart
    visible = np.flatnonzero(chart.colors != TRANSPARENT)
    count = settings.max_color_count - has_transparency
    if len(visible) > count:
        space = SPACES[settings.space]
        visible = visible[select_chart_colors(histogram, chart.colors[visible], count, space)]
    indices = np.union1d(transparent, visible)
    return chart.select_entries(indices if len(indices) else np.arange(1))


def _add_transparent_entry(table: ColorTable) -> ColorTable:
    if TRANSPARENT in table.colors:
        return table
    if len(table.colors) == MAX_COLORS:
        raise InputError(
            Message("a full palette has no room for transparency; use `background` or `colors` 255")
        )
    return table._replace(
        colors=np.pad(table.colors, (0, 1)),
        output_rgba=np.pad(table.output_rgba, ((0, 1), (0, 0))),
        names=[*table.names, ""],
        codes=(*table.codes, 0),  # It is never written: a raw format flattens the image instead.
    )
