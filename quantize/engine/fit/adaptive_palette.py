"""Fitting a palette whose entries may be any colors."""

from __future__ import annotations

import numpy as np

from quantize.color.pixels import (
    OPAQUE,
    PIXEL,
    TRANSPARENT,
    Pixels,
    is_grayscale,
    remove_tint,
    snap_to_grid,
)
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis
from quantize.engine.distinct import find_distinct
from quantize.engine.fit.cluster import Clustering, cluster_histogram
from quantize.engine.histogram import Histogram
from quantize.engine.matching import Matcher
from quantize.kmeans.nearest import compute_squared_distances
from quantize.kmeans.points import WeightedPoints
from quantize.model.settings import PaletteSettings


def fit_palette(
    analysis: ImageAnalysis, settings: PaletteSettings, is_widened: bool = False
) -> Pixels:
    """Return at most `max_color_count` distinct colors; the image's own, if it has no more."""
    histogram, count = analysis.histogram, settings.max_color_count
    entries = list_exact_entries(histogram, settings, count)
    if not entries:
        entries = settings.locked_colors.tolist()
        if histogram.colors[0] == TRANSPARENT:
            histogram = histogram.select_colors(histogram.colors != TRANSPARENT)
            entries = merge_unique(entries, [TRANSPARENT])
        if len(entries) < count:
            visible = analysis._replace(histogram=histogram)
            entries = _add_fitted_entries(entries, visible, settings, is_widened)
            entries = fill_unused_entries(entries, histogram, settings)
    return sort_entries(np.array(entries, PIXEL), settings)


def sort_entries(colors: Pixels, settings: PaletteSettings) -> Pixels:
    """Sort `colors` in place, after the locked ones, and return them.

    They ascend in alpha and then in lightness, so that a shadow or a gradient has steps that PNG's
    filters can predict.
    """
    unlocked = colors[len(settings.locked_colors) :]
    lightness = SPACES["perceptual"].to_points(unlocked)[0]
    unlocked[:] = unlocked[np.lexsort((lightness, unlocked >> 24))]
    return colors


def list_exact_entries(histogram: Histogram, settings: PaletteSettings, count: int) -> list[int]:
    """Return the locked colors and the image's colors on the grid; empty if they exceed `count`."""
    colors = histogram.colors
    if settings.bits:
        colors = find_distinct(snap_to_grid(colors, settings.bits))
    if len(colors) > count:
        return []
    entries = merge_unique(settings.locked_colors.tolist(), colors.tolist())
    return entries if len(entries) <= count else []


def fill_unused_entries(
    entries: list[int], histogram: Histogram, settings: PaletteSettings
) -> list[int]:
    """Replace the entries lost when centers rounded to one color, with the colors of most error."""
    if len(entries) >= settings.max_color_count:
        return entries
    space, palette = SPACES[settings.space], np.array(entries, PIXEL)
    candidates = snap_to_grid(histogram.colors, settings.bits)
    points = WeightedPoints(space.to_points(histogram.colors, True), histogram.counts)
    labels = Matcher(palette, space).find_nearest(histogram.colors)
    errors = points.compute_errors(space.to_points(palette, True).T, labels)
    errors[np.isin(candidates, palette)] = -1
    entries = entries.copy()
    while len(entries) < settings.max_color_count and errors.max() >= 0:
        added = candidates[errors.argmax(), None]
        entries.append(int(added[0]))
        center = space.to_points(added, True).T
        distances_sq = compute_squared_distances(points.homogeneous, center, np.zeros_like(labels))
        errors = np.minimum(errors, distances_sq * histogram.counts)
        errors[candidates == added] = -1
    return entries


def merge_unique(first: list[int], second: list[int]) -> list[int]:
    """Return the items of both lists in order, without repeats."""
    return list(dict.fromkeys(first + second))


def _add_fitted_entries(
    entries: list[int], analysis: ImageAnalysis, settings: PaletteSettings, is_widened: bool
) -> list[int]:
    histogram = analysis.histogram
    is_translucent = analysis.has_translucency
    # In an opaque image, an entry with alpha serves no pixel, so it takes no part in the fit.
    locked = [entry for entry in entries if is_translucent or entry >= OPAQUE]
    count = settings.max_color_count - len(entries) + len(locked)
    clustering = cluster_histogram(analysis, locked, count, settings, is_widened)
    if is_translucent:
        make_entries_opaque(clustering, histogram)
    fitted = clustering.colors[len(locked) :]
    if is_grayscale(histogram.colors):
        remove_tint(fitted)
    return merge_unique(entries, snap_to_grid(fitted, settings.bits).tolist())


def make_entries_opaque(clustering: Clustering, histogram: Histogram) -> None:
    """Opaque pixels take only opaque entries, so a cluster with many of them must be opaque."""
    colors, anchor_count, labels = clustering
    counts = np.bincount(labels, histogram.counts, len(colors))
    opaque_counts = np.bincount(
        labels, histogram.counts * (histogram.colors >= OPAQUE), len(colors)
    )
    is_opaque = opaque_counts > tuning.OPAQUE_CLUSTER_FRACTION * counts
    colors[anchor_count:][is_opaque[anchor_count:]] |= OPAQUE
    if opaque_counts.any() and colors.max() < OPAQUE:
        colors[anchor_count + opaque_counts[anchor_count:].argmax()] |= OPAQUE
