"""Giving each tile a sub-palette, and each of its pixels an entry of that sub-palette."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from quantize.arrays import Labels, Uint8Array, iter_spans
from quantize.color.pixels import Pixels
from quantize.engine import tuning
from quantize.engine.distinct import group_values
from quantize.engine.histogram import Histogram
from quantize.engine.matching import Matcher
from quantize.engine.tiles.grid import get_tile_space, join_tiles, split_tiles
from quantize.model.methods import ORDERED_METHODS
from quantize.model.palette import ColorTable
from quantize.model.params import DitherParams
from quantize.model.raster import Frame, Raster
from quantize.parallel import map_in_parallel

_BLOCK_PIXELS = 1 << 16


class TileRemapper:
    def __init__(
        self,
        table: ColorTable,
        space_name: str,
        dither: DitherParams | None,
        histogram: Histogram,
    ) -> None:
        assert table.tiling is not None
        self._table, self._tiling, self._space = table, table.tiling, get_tile_space(space_name)
        self._dither, self._histogram = dither, histogram
        self._subpalettes = table.colors.reshape(table.tiling.subpalette_count, -1)
        self._matchers = [Matcher(colors, self._space) for colors in self._subpalettes]

    def iter_frames(self, raster: Raster) -> Iterator[Frame]:
        """Yield the frames as indices. A tile that is unchanged keeps its indices."""
        previous_tiles = previous_indices = None
        for pixels, duration in raster.iter_frames():
            tiles = split_tiles(pixels, self._tiling)
            indices = self._map_tiles(pixels, tiles)
            if previous_indices is not None:
                is_unchanged = (tiles == previous_tiles).all(axis=(2, 3))
                indices[is_unchanged] = previous_indices[is_unchanged]
            previous_tiles, previous_indices = tiles, indices
            yield Frame(join_tiles(indices, pixels.shape), duration)

    def _map_tiles(self, pixels: Pixels, tiles: Pixels) -> Uint8Array:
        rows = tiles.reshape(-1, tiles[0, 0].size)
        spans = iter_spans(len(rows), max(_BLOCK_PIXELS // rows.shape[1], 1))
        blocks = map_in_parallel(lambda span: self._find_nearest_indices(rows[span]), spans)
        indices = np.concatenate(blocks).reshape(tiles.shape)
        if self._dither is None:
            return indices
        from quantize.engine.dither.ditherer import Ditherer

        size = self._subpalettes.shape[1]
        choices = (indices // np.uint16(size)).astype(np.uint8)
        if self._dither.method not in ORDERED_METHODS:
            ditherer = Ditherer(self._table, self._dither, self._histogram, pixels.size)
            dithered = ditherer.map_to_indices(
                pixels[None], join_tiles(choices, pixels.shape)[None]
            )
            return split_tiles(dithered[0], self._tiling)
        for choice in np.unique(choices[..., 0, 0]).tolist():
            table = self._table.select_entries(choice * size + np.arange(size))._replace(
                tiling=None
            )
            ditherer = Ditherer(table, self._dither, self._histogram, pixels.size)
            is_member = choices[..., 0, 0] == choice
            if self._dither.method == "bayer":  # Its pattern restarts, so equal tiles stay equal.
                indices[is_member] = choice * size + ditherer.map_to_indices(tiles[is_member])
            else:
                masked = join_tiles(tiles * (choices == choice), pixels.shape)
                dithered = split_tiles(ditherer.map_to_indices(masked[None])[0], self._tiling)
                indices[is_member] = choice * size + dithered[is_member]
        return indices

    def _find_nearest_indices(self, rows: Pixels) -> Uint8Array:
        """Return indices for (tiles, pixels of a tile) `rows`.

        The error of a tile's mean color costs extra, since it shows as a block.
        """
        colors, labels = group_values(rows.reshape(-1))
        points = self._space.to_points(colors, alpha=True)
        size, best_costs = self._subpalettes.shape[1], np.full(len(rows), np.inf)
        indices = np.empty(rows.shape, np.uint8)
        for choice, matcher in enumerate(self._matchers):
            nearest: Labels = matcher.find_nearest(colors)
            errors = (
                self._space.to_points(matcher.palette, alpha=True).take(nearest, axis=1) - points
            )
            errors *= matcher.palette.take(nearest) != colors
            tile_errors = errors.take(labels, axis=1).reshape(-1, *rows.shape)
            costs = np.einsum("ctp,ctp->t", tile_errors, tile_errors)
            mean_weight = tuning.TILE_MEAN_ERROR_WEIGHT / rows.shape[1]
            costs += mean_weight * (tile_errors.sum(axis=2) ** 2).sum(axis=0)
            is_better = costs < best_costs
            best_costs[is_better] = costs[is_better]
            indices[is_better] = (choice * size + nearest).take(
                labels.reshape(rows.shape)[is_better]
            )
        return indices
