"""Merging the small regions of an indexed image into their neighbors.

A region is a 4-connected area of one index. Regions are the nodes of an adjacency graph, which is
contracted in rounds, as in Boruvka's algorithm.
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels, Mask, Uint8Array, iter_spans, sum_by_label
from quantize.color.pixels import Pixels, has_alpha
from quantize.color.spaces import ColorSpace
from quantize.engine.distinct import THREAD_SPAN_PIXELS, mark_run_starts

# Odd, so that multiplying by it permutes the nodes. That breaks ties without forming long chains.
_SHUFFLE_MULTIPLIER = 0x9E3779B1


def merge_small_regions(
    pixels: Pixels, indices: Uint8Array, palette: Pixels, space: ColorSpace, min_size: int
) -> Uint8Array:
    """Return (h, w) `indices` with no region under `min_size` pixels, unless only one is left."""
    is_run_start = mark_run_starts(indices.reshape(-1)).reshape(indices.shape)
    is_run_start[:, 0] = True
    runs = (is_run_start.cumsum(dtype=np.int32) - 1).reshape(indices.shape)
    entry_indices = indices[is_run_start]
    is_new_pair = is_run_start[1:] | is_run_start[:-1]
    right_runs = runs[:, 1:][is_run_start[:, 1:]]
    edges = np.array(
        [
            np.append(runs[:-1][is_new_pair], right_runs - 1),
            np.append(runs[1:][is_new_pair], right_runs),
        ]
    )
    uses_alpha = has_alpha(palette)
    entries = space.to_points(palette, uses_alpha)
    sums = _sum_runs(pixels.reshape(-1), runs.reshape(-1), space, uses_alpha)
    contractions = []
    while True:
        # Adjacent nodes with one index are one region.
        is_inner = entry_indices.take(edges[0]) == entry_indices.take(edges[1])
        regions, representatives = label_components(len(entry_indices), edges[:, is_inner])
        contractions.append(regions)
        entry_indices = entry_indices.take(representatives)
        sums = np.array([sum_by_label(regions, row) for row in sums])
        edges = regions.take(edges[:, ~is_inner])
        # A region never shrinks, so an edge between two large ones is never needed again.
        is_small = sums[-1] < min_size
        edges = edges[:, is_small.take(edges[0]) | is_small.take(edges[1])]
        if not edges.size:
            break
        _join_neighbors(entry_indices, edges, sums, entries, is_small)
    for regions in reversed(contractions):
        entry_indices = entry_indices.take(regions)
    result: Uint8Array = entry_indices.take(runs)
    return result


def label_components(node_count: int, edges: Labels) -> tuple[Labels, Labels]:
    """Return each node's component and each component's first node, for (2, n) `edges`."""
    parents = np.arange(node_count)
    while edges.size:
        np.minimum.at(parents, edges.max(axis=0), edges.min(axis=0))
        while not np.array_equal(grandparents := parents.take(parents), parents):
            parents = grandparents
        edges = parents.take(edges)
        edges = edges[:, edges[0] != edges[1]]
    is_root = parents == np.arange(node_count)
    return (is_root.cumsum() - 1).take(parents), np.flatnonzero(is_root)


def _sum_runs(pixels: Pixels, runs: Labels, space: ColorSpace, uses_alpha: bool) -> Floats:
    """Return (channels + 1, runs): the sums of the coordinates, then the pixel counts."""
    sums = np.zeros((4 + uses_alpha, runs[-1] + 1))
    for span in iter_spans(len(pixels), THREAD_SPAN_PIXELS):
        first, last = runs[span][[0, -1]]
        labels = (runs[span] - first).astype(np.intp)
        for row, values in zip(
            sums, (*space.to_points(pixels[span], uses_alpha), None), strict=True
        ):
            row[first : last + 1] += sum_by_label(labels, values)
    return sums


def _join_neighbors(
    entry_indices: Uint8Array, edges: Labels, sums: Floats, entries: Floats, is_small: Mask
) -> None:
    """Give some small regions the index of the neighbor that adds the least error, in place."""
    sources, neighbors = np.concatenate([edges, edges[::-1]], axis=1)
    is_candidate = is_small.take(sources)
    sources, neighbors = sources[is_candidate], neighbors[is_candidate]
    neighbor_indices = entry_indices.take(neighbors).astype(np.intp)
    errors = np.zeros(len(sources), np.float32)
    for means, axis in zip((sums[:-1] / sums[-1]).astype(np.float32), entries, strict=True):
        errors += (means.take(sources) - axis.take(neighbor_indices)) ** 2
    # Non-negative floats sort like their bit patterns, so one minimum also finds the neighbor.
    keys = np.full(len(entry_indices), np.iinfo(np.int64).max)
    np.minimum.at(keys, sources, errors.view(np.int32).astype(np.int64) << 32 | neighbors)
    movers = np.flatnonzero(keys < np.iinfo(np.int64).max)
    targets = keys[movers] & 0xFFFFFFFF

    # Of two small regions the smaller one moves, and a region that is joined stays.
    nodes = np.arange(len(entry_indices))
    ranks = sums[-1].astype(np.int64) << 32 | nodes * _SHUFFLE_MULTIPLIER & 0xFFFFFFFF
    is_moving = ranks[movers] < ranks[targets]
    is_joined = np.zeros(len(entry_indices), bool)
    is_joined[targets[is_moving]] = True
    is_moving &= ~is_joined[movers]
    entry_indices[movers[is_moving]] = entry_indices[targets[is_moving]]
