"""Splitting frames into tiles, and collecting the distinct tiles for a fit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Floats
from quantize.color.pixels import Pixels
from quantize.color.spaces import SPACES, ColorSpace
from quantize.engine import tuning
from quantize.engine.histogram import resize_weights
from quantize.model.palette import Tiling
from quantize.model.raster import Raster
from quantize.randomness import RandomGenerator

# Beyond this many pixels, tiles are sampled.
_MAX_SET_PIXELS = 1 << 22


class TileSet(NamedTuple):
    pixels: Pixels
    """(tiles, pixels of a tile), with no two rows equal."""
    weights: Floats
    """In the same shape: how often the tile occurs, times the importance of the pixel."""


def get_tile_space(name: str) -> ColorSpace:
    """Return the space in which sub-palettes are fitted and matched."""
    return SPACES[name] if name == "rgb" else SPACES[name].scale_chroma(tuning.TILE_CHROMA_SCALE)


def split_tiles(frame: NDArray[Any], tiling: Tiling) -> NDArray[Any]:
    """Return (rows, columns, tile height, tile width) values. The last tiles repeat the edge."""
    height, width = min(tiling.height, len(frame)), min(tiling.width, frame.shape[1])
    padded = np.pad(frame, ((0, -len(frame) % height), (0, -frame.shape[1] % width)), "edge")
    return padded.reshape(len(padded) // height, height, -1, width).swapaxes(1, 2)


def join_tiles(tiles: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Invert `split_tiles` for a frame of `shape`."""
    frame = tiles.swapaxes(1, 2).reshape(tiles.shape[0] * tiles.shape[2], -1)
    return np.ascontiguousarray(frame[: shape[0], : shape[1]])


def collect_tiles(raster: Raster, tiling: Tiling) -> TileSet:
    def to_rows(frame: NDArray[Any]) -> NDArray[Any]:
        tiles = split_tiles(frame, tiling)
        return tiles.reshape(-1, tiles[0, 0].size)

    weights = resize_weights(raster)
    if weights is None:
        weights = np.ones((raster.height, raster.width), np.float32)
    tile_weights = to_rows(weights)
    return merge_tile_sets(TileSet(to_rows(f.pixels), tile_weights) for f in raster.iter_frames())


def merge_tile_sets(tile_sets: Iterable[TileSet]) -> TileSet:
    """Return the distinct tiles of at least one set, or a sample if they are very many."""
    pending: list[TileSet] = []
    for tile_set in tile_sets:
        pending.append(tile_set)
        if sum(other.pixels.size for other in pending) > 2 * _MAX_SET_PIXELS:
            pending = [_reduce_tiles(pending)]
    return _reduce_tiles(pending)


def sample_tiles(tiles: TileSet, max_pixel_count: int) -> TileSet:
    """Priority sampling (Duffield, Lund and Thorup, 2007), which keeps the weights unbiased."""
    count = max(max_pixel_count // tiles.pixels.shape[1], 1)
    if count >= len(tiles.pixels):
        return tiles
    totals = tiles.weights.sum(axis=1)
    priorities = totals / (1 - RandomGenerator().draw_uniform(len(totals)))
    order = (-priorities).argsort(kind="stable")
    kept, threshold = np.sort(order[:count]), priorities[order[count]]
    factors = np.maximum(threshold / totals[kept], 1).astype(np.float32)
    return TileSet(tiles.pixels[kept], tiles.weights[kept] * factors[:, None])


def _reduce_tiles(tile_sets: list[TileSet]) -> TileSet:
    # An image that is smaller than a tile has shorter rows, which are repeated to full length.
    columns = np.arange(max(tile_set.pixels.shape[1] for tile_set in tile_sets))
    pixels, weights = (
        np.concatenate([rows.take(columns, axis=1, mode="wrap") for rows in arrays])
        for arrays in zip(*tile_sets, strict=True)
    )
    keys = pixels.view(f"V{pixels[0].nbytes}")[:, 0]
    order = keys.argsort(kind="stable")
    starts = np.flatnonzero(np.append(True, keys[order[1:]] != keys[order[:-1]]))
    distinct = TileSet(pixels[order[starts]], np.add.reduceat(weights[order], starts))
    return sample_tiles(distinct, _MAX_SET_PIXELS)
