"""The proportions in which a coarse palette's entries mix to each color.

They are solved on a grid of colors, for the least error of the mean plus a small penalty on the
mixture's variance. Tetrahedral interpolation between the nodes keeps grays on the gray axis.
"""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np

from quantize.arrays import Floats, Labels, Mask, iter_spans, multiply_matrices
from quantize.color.pixels import OPAQUE, PIXEL, Pixels, get_channels, pack_pixels
from quantize.color.spaces import ColorSpace
from quantize.engine import tuning
from quantize.engine.fixed_palette.hues import find_neutral_entries
from quantize.engine.fixed_palette.tones import ToneMap, is_one_hue
from quantize.engine.runs import map_runs

_NODE_SPACING = 15
_NODE_COUNT = 255 // _NODE_SPACING + 1
_NODE_STRIDES = np.array([_NODE_COUNT**2, _NODE_COUNT, 1])
# Four entries span a tetrahedron, and a fifth enters before one of those leaves.
_SLOT_COUNT = 5
_MAX_ITERATION_COUNT = 40
# Makes the solution unique where entries are coplanar, in squared levels.
_RIDGE = 1e-3
_EXCLUSION_PENALTY = 1e9
_BLOCK_PIXELS = 1 << 13


class MixtureTable:
    def __init__(self, palette: Pixels, space: ColorSpace, tone_map: ToneMap) -> None:
        """Colors are averaged in `space`, after `tone_map`. Only opaque entries are mixed."""
        self._space = space
        self._entries = space.to_points(palette)
        levels = np.indices((_NODE_COUNT,) * 3, np.uint8).reshape(3, -1).T * _NODE_SPACING
        points = space.to_points(pack_pixels(levels))
        points[0] = tone_map.map_points(points)[
            0
        ]  # Chroma is kept, as far as the entries can mix it.
        has_hues = not is_one_hue(palette[palette >= OPAQUE])
        error_scales = np.append(1, np.multiply(tuning.MIXTURE_CHROMA_SCALES, has_hues))[:, None]
        grayness = 1 / (1 + (points[1:] ** 2).sum(axis=0) / tuning.MIXTURE_GRAY_CHROMA**2)
        chroma_weights = has_hues * (1 + tuning.MIXTURE_GRAY_CHROMA_WEIGHT * grayness[:, None])
        distances_sq = (points[:, :, None] - self._entries[:, None]) ** 2
        variances = distances_sq[0] + chroma_weights * distances_sq[1:].sum(axis=0)
        is_gray = (levels == levels[:, :1]).all(axis=1)
        is_excluded = (palette < OPAQUE) | (is_gray[:, None] & ~find_neutral_entries(palette))
        penalties = tuning.MIXTURE_VARIANCE_PENALTY * variances + _EXCLUSION_PENALTY * is_excluded
        weights = solve_mixtures(error_scales * points, error_scales * self._entries, penalties)
        self._weights = np.ascontiguousarray(weights.T, np.float32)
        """(entries, nodes)."""

    def compute_weights(self, colors: Pixels) -> Floats:
        """Return the (entries, n) proportions for the (n,) `colors`."""
        return map_runs(self._interpolate_weights, colors)

    def _interpolate_weights(self, colors: Pixels) -> Floats:
        result = np.empty((len(self._weights), len(colors)), np.float32)
        level_keys, corner_offsets, corner_fractions = _build_interpolation_tables()
        for span in iter_spans(len(colors), _BLOCK_PIXELS):
            red, green, blue, _ = get_channels(colors[span]).T
            keys = level_keys[0].take(red) + level_keys[1].take(green) + level_keys[2].take(blue)
            nodes, positions = keys >> 16, keys & 0xFFFF
            corners = corner_offsets.take(positions, axis=1) + nodes
            # A corner beyond the last node has a fraction of 0.
            corner_weights = self._weights.take(corners, axis=1, mode="wrap")
            fractions = corner_fractions.take(positions, axis=1)
            np.einsum("cn,kcn->kn", fractions, corner_weights, out=result[:, span])
        return result

    def map_into_gamut(self, pixels: Pixels) -> Pixels:
        """Return the mean color of each pixel's mixture, with the pixel's alpha."""
        points = multiply_matrices(self._entries, self.compute_weights(pixels.reshape(-1)))
        colors = self._space.to_colors(points).reshape(pixels.shape)
        return np.where(pixels == 0, pixels, colors ^ OPAQUE | pixels & OPAQUE)


@lru_cache(maxsize=8)  # A solution takes longer than dithering a small image.
def get_mixture_table(
    palette: tuple[int, ...], space: ColorSpace, tone_map: ToneMap
) -> MixtureTable:
    return MixtureTable(np.array(palette, PIXEL), space, tone_map)


@cache
def _build_interpolation_tables() -> tuple[Labels, Labels, Floats]:
    """Return each channel's key by level; and by position in a cell, its tetrahedron's corners.

    The keys of a color sum to (its cell's first node) << 16 | (its position in the cell).
    """
    cells, remainders = np.divmod(np.arange(256), _NODE_SPACING)
    position_strides = np.array([_NODE_SPACING**2, _NODE_SPACING, 1])
    level_keys = np.outer(_NODE_STRIDES, cells) << 16 | np.outer(position_strides, remainders)
    positions = np.indices((_NODE_SPACING,) * 3).reshape(3, -1).T / _NODE_SPACING
    # The path from the first node to the opposite one takes the axes in descending order.
    axes = (-positions).argsort(axis=1, kind="stable")
    offsets = np.pad(_NODE_STRIDES[axes].cumsum(axis=1), ((0, 0), (1, 0)))
    fractions = -np.diff(np.take_along_axis(positions, axes, axis=1), prepend=1, append=0)
    return level_keys, offsets.T.copy(), np.ascontiguousarray(fractions.T, np.float32)


def solve_mixtures(points: Floats, entries: Floats, penalties: Floats) -> Floats:
    """Return (n, k) convex weights w that minimize |entries @ w - point|^2 + penalties . w.

    `points` is (3, n) and `entries` (3, k). This is the active-set method of Lawson and Hanson
    (1974), run on all the points at once.
    """
    count = points.shape[1]
    gram = 2 * entries.T.astype(float) @ entries
    linear = penalties - 2 * multiply_matrices(points.T.astype(float), entries.astype(float))
    supports = np.repeat((linear + gram.diagonal() / 2).argmin(axis=1)[:, None], _SLOT_COUNT, 1)
    weights = np.zeros((count, _SLOT_COUNT))
    weights[:, 0] = 1
    is_stationary = np.ones(count, bool)  # Whether the weights are optimal for their support.
    rows = np.arange(count)
    for _ in range(_MAX_ITERATION_COUNT):
        gradients = linear[rows] + np.einsum("ns,nsk->nk", weights[rows], gram[supports[rows]])
        current = (np.take_along_axis(gradients, supports[rows], 1) * weights[rows]).sum(axis=1)
        enters = is_stationary[rows] & (gradients.min(axis=1) < current - 4 * _RIDGE)
        free_slots = weights[rows].argmin(axis=1)[enters]
        supports[rows[enters], free_slots] = gradients.argmin(axis=1)[enters]
        is_active = weights[rows] > 0
        is_active[enters, free_slots] = True
        is_unsolved = enters | ~is_stationary[rows]
        rows, is_active = rows[is_unsolved], is_active[is_unsolved]
        if not len(rows):
            break
        support, old = supports[rows], weights[rows]
        hessians = gram[support[:, :, None], support[:, None]]
        new = _solve_on_support(hessians, np.take_along_axis(linear[rows], support, 1), is_active)
        # Move toward the solution until a weight reaches 0.
        steps = np.where(new < 0, old / np.maximum(old - new, 1e-30), 1)
        step = steps.min(axis=1, keepdims=True)
        weights[rows] = np.where((new < 0) & (steps == step), 0, old + step * (new - old))
        is_stationary[rows] = step[:, 0] == 1
    result = np.zeros(penalties.shape)
    for slot in range(_SLOT_COUNT):
        result[np.arange(count), supports[:, slot]] += weights[:, slot]
    return result


def _solve_on_support(hessians: Floats, linear: Floats, is_active: Mask) -> Floats:
    """Return the (n, slots) minimizers that sum to 1 and are 0 where not `is_active`."""
    systems = hessians * (is_active[:, :, None] & is_active[:, None]) + _RIDGE * np.eye(_SLOT_COUNT)
    systems = np.pad(systems, ((0, 0), (0, 1), (0, 1)))
    systems[:, -1, :-1] = systems[:, :-1, -1] = is_active
    constants = np.pad(-linear * is_active, ((0, 0), (0, 1)), constant_values=1)
    solutions: Floats = np.linalg.solve(systems, constants[..., None])[:, :-1, 0] * is_active
    return solutions
