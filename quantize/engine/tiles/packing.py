"""Finding sub-palettes that hold every tile's colors exactly.

This is the pagination problem (Grange, Kacem and Martin, 2018), which is NP-hard. A greedy packing
is repaired by tabu search. If that fails, the sets are clustered again from a perturbed packing,
for a fixed number of rounds.
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels, Mask, multiply_matrices
from quantize.color.pixels import Pixels
from quantize.engine.distinct import group_values
from quantize.randomness import RandomGenerator

_MAX_ROUND_COUNT = 24
# The pseudocounts of a color in a bin, one for each iteration of the clustering.
_PSEUDOCOUNTS = np.geomspace(0.5, 0.005, 25).tolist()
# The repair reassigns at most this many sets in a round.
_MAX_MOVE_COUNT = 400
# An evicted color may not return for this many evictions.
_TABU_TENURE = 7
# Art that obeys the limits has few distinct sets of colors, and more would be slow to pack.
_MAX_SET_COUNT = 20_000


def pack_tile_colors(
    tiles: Pixels, locked_colors: Pixels, count: int, capacity: int
) -> list[Pixels] | None:
    """Return `count` lists of at most `capacity` colors, or None if no packing is found.

    Each row of `tiles` has only `locked_colors` and the colors of one list.
    """
    colors, labels = group_values(tiles.reshape(-1))
    is_free = ~np.isin(colors, locked_colors)
    if is_free.sum() > count * capacity:
        return None
    sets: Mask = np.zeros((len(tiles), len(colors)), bool)
    sets[np.arange(len(tiles))[:, None], labels.reshape(tiles.shape)] = True
    sets = np.unique(sets & is_free, axis=0)
    if sets.sum(axis=1).max() > capacity or len(sets) > _MAX_SET_COUNT:
        return None
    bins = _pack_greedily(sets, count, capacity)
    generator = RandomGenerator()
    for _ in range(_MAX_ROUND_COUNT):
        counts = _count_colors(sets, bins, count)
        loads = np.count_nonzero(counts, axis=1)
        if _repair_packing(sets, bins.copy(), counts, capacity, generator):
            return [colors[row > 0] for row in counts]
        # An overfull bin holds parts of several sub-palettes, and so an underfull one is redundant.
        is_dissolved = (loads > capacity) | (generator.draw_uniform(count) < 0.2)
        is_dissolved[loads.argmin()] = True
        dissolved = np.flatnonzero(is_dissolved)
        random_bins = dissolved[generator.draw_integers(len(dissolved), len(sets))]
        bins = _cluster_sets(sets, np.where(is_dissolved[bins], random_bins, bins), count)
    return None


def _count_colors(sets: Mask, bins: Labels, count: int) -> Labels:
    return np.array([sets[bins == index].sum(axis=0) for index in range(count)])


def _cluster_sets(sets: Mask, bins: Labels, count: int) -> Labels:
    """Fit a mixture of multinomials by expectation maximization, and return the likeliest bins."""
    matrix: Floats = sets.astype(np.float32)
    memberships: Floats = np.eye(count, dtype=np.float32)[bins]
    for pseudocount in _PSEUDOCOUNTS:
        counts = multiply_matrices(memberships.T, matrix) + np.float32(pseudocount)
        scores = multiply_matrices(matrix, np.log(counts / counts.sum(axis=1, keepdims=True)).T)
        memberships = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
        memberships /= memberships.sum(axis=1, keepdims=True)
    likeliest_bins: Labels = memberships.argmax(axis=1)
    return likeliest_bins


def _pack_greedily(sets: Mask, count: int, capacity: int) -> Labels:
    """Grow the bins by the sets that overlap them most, and return the bin of each set."""
    contents = np.zeros((count, sets.shape[1]), bool)
    sizes, overlaps = sets.sum(axis=1), np.zeros((count, len(sets)), np.intp)
    bins = np.full(len(sets), -1)
    while (bins < 0).any():
        added, loads = sizes - overlaps, contents.sum(axis=1, keepdims=True)
        overflows = np.maximum(loads + added - capacity, 0)
        # An empty bin counts as a small overlap, so unrelated sets start bins of their own.
        gains = (overlaps + 0.5 * (loads == 0)) / (added + 0.5) + 0.1 * sizes * (
            loads == 0
        ) / capacity
        gains = np.where(bins < 0, gains - 4.0 * capacity * overflows, -np.inf)
        bin_index, set_index = divmod(int(gains.argmax()), len(sets))
        contents[bin_index] |= sets[set_index]
        overlaps[bin_index] = sets[:, contents[bin_index]].sum(axis=1)
        bins[(bins < 0) & (overlaps[bin_index] == sizes)] = bin_index
    return bins


def _repair_packing(
    sets: Mask, bins: Labels, counts: Labels, capacity: int, generator: RandomGenerator
) -> bool:
    """Evict rare colors from overfull bins. Updates `bins` and the (bins, colors) `counts`."""
    tabu_until = np.zeros(counts.shape, np.intp)
    move_count = eviction_count = 0
    while (loads := np.count_nonzero(counts, axis=1)).max() > capacity:
        if move_count > _MAX_MOVE_COUNT:
            return False
        eviction_count += 1
        jitter = 0.5 + generator.draw_uniform(counts.size).reshape(counts.shape)
        is_evictable = (counts > 0) & (loads > capacity)[:, None]
        source, color = divmod(
            int(np.where(is_evictable, counts * jitter, np.inf).argmin()), sets.shape[1]
        )
        tabu_until[source, color] = eviction_count + _TABU_TENURE
        for set_index in np.flatnonzero((bins == source) & sets[:, color]).tolist():
            members = np.flatnonzero(sets[set_index])
            counts[source, members] -= 1
            is_added = counts[:, members] == 0
            added = is_added.sum(axis=1)
            overflows = (np.count_nonzero(counts, axis=1) + added - capacity).clip(0, added)
            is_tabu = (is_added & (tabu_until[:, members] > eviction_count)).any(axis=1)
            costs = added + overflows + 4 * capacity * is_tabu + jitter[:, color]
            bins[set_index] = costs.argmin()
            counts[bins[set_index], members] += 1
            move_count += 1
    return True
