"""Fitting sub-palettes by Lloyd's algorithm on two levels.

Each tile takes the sub-palette of least error, each pixel takes an entry of it, and the entries
move to the means of their pixels.
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels, Mask, Uint8Array, iter_spans, multiply_matrices
from quantize.color.pixels import (
    OPAQUE,
    PIXEL,
    TRANSPARENT,
    Pixels,
    get_channels,
    has_translucent,
    is_grayscale,
    remove_tint,
    snap_to_grid,
)
from quantize.engine import tuning
from quantize.engine.fit.adaptive_palette import sort_entries
from quantize.engine.tiles.grid import TileSet, get_tile_space, sample_tiles
from quantize.engine.tiles.packing import pack_tile_colors
from quantize.errors import InputError, Message
from quantize.kmeans.inits import init_kmeans_plusplus
from quantize.kmeans.lloyd import run_lloyd
from quantize.kmeans.nearest import compute_coefficients
from quantize.kmeans.points import WeightedPoints
from quantize.model.palette import ColorTable
from quantize.model.settings import PaletteSettings
from quantize.randomness import RandomGenerator

_MAX_FITTED_PIXELS = 1 << 16
# A larger tile is fitted on about this many of its pixels.
_MAX_TILE_PIXELS = 64
_BLOCK_SCORE_COUNT = 1 << 17


def list_shared_entries(
    settings: PaletteSettings, has_transparency: bool
) -> tuple[Uint8Array, Pixels]:
    """Return the entries that lead every sub-palette, as (n, 4) RGBA and as (n,) colors."""
    rgba, colors = settings.locked_rgba, settings.locked_colors
    if has_transparency and TRANSPARENT not in colors:
        return np.pad(rgba, ((0, 1), (0, 0))), np.pad(colors, (0, 1))
    return rgba, colors


def build_tiled_table(tiles: TileSet, settings: PaletteSettings) -> ColorTable:
    """Return the sub-palettes one after another, each led by the shared entries."""
    tiling, size = settings.tiling, settings.max_color_count
    assert tiling is not None
    shared_rgba, shared = list_shared_entries(settings, bool(tiles.pixels.min() == TRANSPARENT))
    free_count = size - len(shared)
    if free_count < 1:
        template = "the shared entries fill each sub-palette, so `colors` must be at least {}"
        raise InputError(Message(template, len(shared) + 1))
    on_grid = snap_to_grid(tiles.pixels, settings.bits)
    subpalettes = pack_tile_colors(on_grid, shared, tiling.subpalette_count, free_count)
    if subpalettes is None:
        subpalettes = _SubpaletteFitter(tiles, shared, settings).fit_subpalettes(
            tiling.subpalette_count
        )
    output_rgba = np.full((tiling.subpalette_count, size, 4), (0, 0, 0, 255), np.uint8)
    output_rgba[:, : len(shared)] = shared_rgba
    colors = np.full((tiling.subpalette_count, size), OPAQUE, PIXEL)
    colors[:, : len(shared)] = shared
    unlocked_settings = settings._replace(locked_colors=shared[:0])
    for index, entries in enumerate(subpalettes):
        colors[index, len(shared) :][: len(entries)] = sort_entries(entries, unlocked_settings)
    output_rgba[:, len(shared) :] = get_channels(colors)[:, len(shared) :]
    table = ColorTable.from_fit(colors.reshape(-1), output_rgba.reshape(-1, 4))
    return table._replace(tiling=tiling)


class _SubpaletteFitter:
    def __init__(self, tiles: TileSet, shared: Pixels, settings: PaletteSettings) -> None:
        self._settings, self._space = settings, get_tile_space(settings.space)
        self._generator = RandomGenerator(settings.seed)
        self._has_alpha = has_translucent(tiles.pixels)
        self._is_gray = is_grayscale(tiles.pixels)
        visible = np.flatnonzero(tiles.pixels.any(axis=1))
        columns = self._generator.draw_uniform(tiles.pixels.shape[1]).argsort()[:_MAX_TILE_PIXELS]
        selection = np.ix_(visible, columns)
        tiles = TileSet(tiles.pixels[selection], tiles.weights[selection])
        pixels, weights = sample_tiles(tiles, _MAX_FITTED_PIXELS)
        self._shape = pixels.shape
        self._pixels = pixels.reshape(-1)
        coordinates = self._space.to_points(self._pixels, self._has_alpha)
        weights = weights * (pixels != TRANSPARENT) + np.float32(1e-9)
        tile_points = coordinates.reshape(-1, *self._shape)
        tile_weights = weights.sum(axis=1)
        means = (tile_points * weights).sum(axis=2) / tile_weights
        variances = ((tile_points - means[..., None]) ** 2 * weights).sum(axis=2) / tile_weights
        # Texture hides error, and in a smooth tile a wrong tone shows as a block.
        masks = (1 + variances[0] / tuning.MASK_VARIANCE) ** -tuning.TILE_MASK_POWER
        self._points = WeightedPoints(coordinates, (weights * masks[:, None]).reshape(-1))
        self._tiles = WeightedPoints(np.vstack([means, np.sqrt(variances)]), tile_weights * masks)
        is_matched = (shared != TRANSPARENT) if self._has_alpha else (shared >= OPAQUE)
        self._shared = self._space.to_points(shared[is_matched], self._has_alpha).T
        self._entry_count = settings.max_color_count - len(shared) + len(self._shared)

    def fit_subpalettes(self, count: int) -> list[Pixels]:
        """Return the entries of each sub-palette, without the shared ones."""
        no_centers = np.zeros((0, len(self._tiles.coordinates)))
        centers = init_kmeans_plusplus(self._tiles, count, no_centers, self._generator)
        groups = run_lloyd(self._tiles, centers, 0, tuning.TILE_GROUPING_ITERATIONS).labels
        entries = np.array([self._fit_group(groups == index) for index in range(count)])
        scale = self._settings.effort.iteration_scale
        iteration_count = round(tuning.TILE_ITERATION_COUNT * scale)
        for iteration in range(iteration_count):
            groups = self._compute_tile_errors(entries).argmin(axis=0)
            self._move_entries(
                entries, groups, is_final=iteration >= tuning.TILE_SNAPPING_START * iteration_count
            )
        return [np.unique(self._to_colors(row[len(self._shared) :])) for row in entries]

    def _select_points(self, is_selected: Mask) -> WeightedPoints:
        indices = np.flatnonzero(is_selected.repeat(self._shape[1]))
        return WeightedPoints(self._points.coordinates[:, indices], self._points.weights[indices])

    def _fit_group(self, is_member: Mask) -> Floats:
        """Return (entries, channels) for the tiles in `is_member`, or for all if there are none."""
        points = self._select_points(is_member | ~is_member.any())
        count = self._entry_count - len(self._shared)
        centers = init_kmeans_plusplus(points, count, self._shared, self._generator)
        return run_lloyd(points, np.vstack([self._shared, centers]), len(self._shared), 3).centers

    def _compute_tile_errors(self, entries: Floats) -> Floats:
        """Return the (sub-palettes, tiles) weighted errors, less a constant for each tile."""
        coefficients = compute_coefficients(np.concatenate(entries).astype(np.float32))
        homogeneous = self._points.homogeneous
        scores = np.empty((len(entries), homogeneous.shape[1]), np.float32)
        for span in iter_spans(homogeneous.shape[1], _BLOCK_SCORE_COUNT // len(coefficients)):
            block = multiply_matrices(coefficients, homogeneous[:, span])
            scores[:, span] = block.reshape(*entries.shape[:2], -1).min(axis=1)
        weights = self._points.weights.reshape(self._shape)
        errors: Floats = np.einsum("stp,tp->st", scores.reshape(-1, *self._shape), weights)
        return errors

    def _move_entries(self, entries: Floats, groups: Labels, is_final: bool) -> None:
        for index in np.unique(groups).tolist():
            points, fixed_count = self._select_points(groups == index), len(self._shared)
            entries[index] = run_lloyd(points, entries[index], fixed_count, 1).centers
            if is_final:  # The last assignments are made to the colors that the file will hold.
                colors = self._to_colors(entries[index, fixed_count:])
                entries[index, fixed_count:] = self._space.to_points(colors, self._has_alpha).T

    def _to_colors(self, entries: Floats) -> Pixels:
        colors = self._space.to_colors(entries.T)
        if self._has_alpha:  # Opaque pixels take only opaque entries.
            colors[(colors >> 24 >= tuning.MIN_OPAQUE_TILE_ALPHA) | (colors == colors.max())] |= (
                OPAQUE
            )
        if self._is_gray:
            remove_tint(colors)
        return snap_to_grid(colors, self._settings.bits)
