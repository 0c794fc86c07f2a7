"""Adding entries to a fitted palette, for the colors that break a limit on local artifacts."""

from __future__ import annotations

import math
from itertools import cycle

import numpy as np

from quantize.arrays import Floats, sum_by_label
from quantize.color.difference import compute_ciede2000
from quantize.color.pixels import (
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
from quantize.engine.fit.adaptive_palette import make_entries_opaque, merge_unique, sort_entries
from quantize.engine.fit.binning import bin_points
from quantize.engine.fit.cluster import Clustering
from quantize.engine.histogram import Histogram
from quantize.engine.matching import Matcher
from quantize.engine.metrics.artifacts import (
    CONTOUR_PIXEL_COUNT,
    ArtifactSamples,
    Contours,
    compute_edge_error,
    compute_solid_errors,
    find_contours,
)
from quantize.kmeans.inits import init_kmeans_plusplus
from quantize.kmeans.lloyd import run_lloyd
from quantize.kmeans.points import WeightedPoints
from quantize.model.params import Artifacts
from quantize.model.settings import PaletteSettings
from quantize.randomness import RandomGenerator

_EDGE_BIN_COUNT = 1000


class LimitFitter:
    """Extends the palettes of one image until the nearest entries meet `limits`."""

    def __init__(
        self,
        samples: ArtifactSamples,
        limits: Artifacts,
        analysis: ImageAnalysis,
        settings: PaletteSettings,
    ) -> None:
        self._solids, self._edges, self._tiles = samples
        self._limits = limits
        self._analysis = analysis
        self._settings = settings
        self._space = SPACES[settings.space]

    def extend_palette(self, palette: Pixels, max_count: int) -> Pixels:
        """Return at most `max_count` entries. If those are too few, the measures share them."""
        steps = self._add_edge_entries, self._add_solid_entries, self._add_contour_entries
        matcher, unchanged_count = Matcher(palette, self._space), 0
        for add_entries in cycle(steps):
            if len(palette) >= max_count or unchanged_count == len(steps):
                break
            budget = math.ceil((max_count - len(palette)) / len(steps))
            entries = merge_unique([], add_entries(matcher, budget).tolist())
            unchanged_count += 1
            if len(entries) > len(palette):
                palette = sort_entries(np.array(entries, PIXEL), self._settings)
                matcher, unchanged_count = Matcher(palette, self._space), 0
        return palette

    def meets_limits(self, palette: Pixels) -> bool:
        matcher, limits = Matcher(palette, self._space), self._limits
        edge_entries = palette[matcher.find_nearest(self._edges.colors)]
        return (
            compute_edge_error(self._edges, edge_entries) <= limits.edge_error
            and self._compute_solid_errors(matcher).max(initial=0) <= limits.solid_error
            and self._find_contours(matcher).banding_step <= limits.banding_step
        )

    def _add_edge_entries(self, matcher: Matcher, budget: int) -> Pixels:
        """k-means on the edge colors, which also moves the entries that serve little else."""
        edges, palette, histogram = self._edges, matcher.palette, self._analysis.histogram
        labels = matcher.find_nearest(edges.colors)
        excess = compute_edge_error(edges, palette[labels]) / self._limits.edge_error
        if excess <= 1:
            return palette
        edge_counts = sum_by_label(labels, edges.counts, len(palette))
        counts = sum_by_label(
            matcher.find_nearest(histogram.colors), histogram.counts, len(palette)
        )
        is_free = (edge_counts > tuning.FREE_EDGE_FRACTION * counts) & (palette != TRANSPARENT)
        is_free &= ~np.isin(palette, self._solids.samples.colors)
        is_free[: len(self._settings.locked_colors)] = False
        fixed, free = palette[~is_free], palette[is_free]
        # The error falls in inverse proportion to the entries along each ramp of blends.
        added_count = min(math.ceil((excess - 1) * max(len(free), 1)), budget)

        points = WeightedPoints(self._to_points(edges.colors), edges.counts)
        bins, bin_indices = bin_points(points, _EDGE_BIN_COUNT)
        centers = self._to_points(np.append(fixed, free)).T
        generator = RandomGenerator(self._settings.seed)
        centers = np.vstack([centers, init_kmeans_plusplus(bins, added_count, centers, generator)])
        fit = run_lloyd(bins, centers, len(fixed), self._settings.effort.iteration_count)
        entries = np.append(fixed, self._to_entries(fit.centers[len(fixed) :].T))
        edge_histogram = Histogram(edges.colors, *[edges.counts] * 3)
        make_entries_opaque(
            Clustering(entries, len(fixed), fit.labels[bin_indices]), edge_histogram
        )
        return entries

    def _add_solid_entries(self, matcher: Matcher, budget: int) -> Pixels:
        """Farthest-point traversal (Gonzalez, 1985): the worst color gets an exact entry."""
        errors, limit = self._compute_solid_errors(matcher), self._limits.solid_error
        colors = snap_to_grid(self._solids.samples.colors, self._settings.bits)
        failing = np.flatnonzero((errors > limit) & ~matcher.exact_lookup.find_indices(colors)[1])
        errors, colors, lab = errors[failing], colors[failing], self._solids.lab[:, failing]
        added: list[int] = []
        while len(added) < budget and errors.max(initial=0) > limit:
            added.append(int(errors.argmax()))
            errors = np.minimum(errors, compute_ciede2000(lab, lab[:, added[-1], None]))
        return np.append(matcher.palette, colors[added])

    def _add_contour_entries(self, matcher: Matcher, budget: int) -> Pixels:
        """Evenly spaced entries between those on the two sides of a contour divide its step."""
        palette, contours = matcher.palette, self._find_contours(matcher)
        excess_count = contours.counts.sum() - (CONTOUR_PIXEL_COUNT - 1)
        if excess_count <= 0:
            return palette
        side_colors = self._tiles.pixels.take(contours.sides)
        low, high = np.sort(matcher.map_to_indices(side_colors), axis=0).astype(np.intp)
        _, steepest, labels = np.unique(low << 8 | high, return_index=True, return_inverse=True)
        counts = sum_by_label(labels, contours.counts)
        points, entries = self._to_points(palette), palette.tolist()
        for pair in (-counts).argsort(kind="stable"):
            if excess_count <= 0 or len(entries) >= len(palette) + budget:
                break
            contour, excess_count = steepest[pair], excess_count - counts[pair]
            # The original itself steps by a level there.
            part_count = math.ceil((contours.steps[contour] + 1) / (self._limits.banding_step + 1))
            ramp = np.linspace(points[:, low[contour]], points[:, high[contour]], part_count + 1)
            added = self._to_entries(ramp[1:-1].T)
            if matcher.exact_lookup.find_indices(added)[1].all():  # The gradient was flattened.
                added = snap_to_grid(side_colors[:, contour], self._settings.bits)
            entries = merge_unique(entries, added.tolist())
        return np.array(entries[: len(palette) + budget], PIXEL)

    def _compute_solid_errors(self, matcher: Matcher) -> Floats:
        labels = matcher.find_nearest(self._solids.samples.colors)
        return compute_solid_errors(self._solids, matcher.palette[labels])

    def _find_contours(self, matcher: Matcher) -> Contours:
        indices = matcher.map_to_indices(self._tiles.pixels)
        return find_contours(self._tiles, indices, matcher.palette, self._limits.banding_step)

    def _to_points(self, colors: Pixels) -> Floats:
        return self._space.to_points(colors, self._analysis.has_translucency)

    def _to_entries(self, points: Floats) -> Pixels:
        colors = self._space.to_colors(points)
        if is_grayscale(self._analysis.histogram.colors):
            remove_tint(colors)
        return snap_to_grid(colors, self._settings.bits)
