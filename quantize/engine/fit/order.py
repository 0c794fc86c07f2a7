"""Palette ordering that gives similar colors close indices, so PNG's row filters compress better.

The order is a short traveling-salesman path: nearest-neighbor construction, then 2-opt.
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels
from quantize.color.pixels import Pixels
from quantize.color.spaces import SPACES

# Adjacent pixels differ mostly in lightness, so the path should follow lightness ramps of one hue.
_AXIS_WEIGHTS = np.array([[0.25], [1], [1], [0.5]], np.float32)
# Exponent on the squared distance. A few long jumps cost fewer bytes than many medium ones.
_DISTANCE_POWER = 0.25
# 2-opt stops when no reversal shortens the path by this much.
_MIN_IMPROVEMENT = 1e-4
_MAX_REVERSALS_PER_COLOR = 2


def find_smooth_order(colors: Pixels, fixed_count: int = 0) -> Labels:
    """Return a permutation of `colors` along a short path. The first `fixed_count` do not move."""
    points = SPACES["perceptual"].to_points(colors[fixed_count:], alpha=True) * _AXIS_WEIGHTS
    if points.shape[1] < 3:
        return np.arange(len(colors))
    distances = ((points[:, :, None] - points[:, None, :]) ** 2).sum(axis=0) ** _DISTANCE_POWER
    path = _apply_two_opt(distances, _build_nearest_neighbor_path(distances))
    return np.concatenate([np.arange(fixed_count), fixed_count + path])


def _build_nearest_neighbor_path(distances: Floats) -> list[int]:
    """Return a greedy path through (n, n) `distances`, starting at the most remote node."""
    unvisited_distances = distances.copy()
    path = [int(distances.sum(axis=1).argmax())]
    while len(path) < len(distances):
        unvisited_distances[:, path[-1]] = np.inf
        path.append(int(unvisited_distances[path[-1]].argmin()))
    return path


def _apply_two_opt(distances: Floats, path: list[int]) -> Labels:
    """Repeatedly reverse the segment that shortens `path` the most (2-opt; Croes, 1958)."""
    # A dummy node at both ends, at distance 0 from every node, lets the endpoints change too.
    dummy_node = len(distances)
    nodes = np.array([dummy_node, *path, dummy_node])
    path_distances = np.pad(distances, (0, 1))[np.ix_(nodes, nodes)]
    for _ in range(_MAX_REVERSALS_PER_COLOR * len(path)):
        edges = path_distances.diagonal(1)
        # length_changes[i, j] is the effect of reversing the nodes between edges i and j.
        length_changes = path_distances[:-1, :-1] + path_distances[1:, 1:] - edges[:, None] - edges
        np.fill_diagonal(length_changes, 0)
        first, last = sorted(divmod(int(length_changes.argmin()), len(length_changes)))
        if length_changes[first, last] > -_MIN_IMPROVEMENT:
            break
        segment = slice(first + 1, last + 1)
        nodes[segment] = nodes[segment][::-1]
        path_distances[segment] = path_distances[segment][::-1]
        path_distances[:, segment] = path_distances[:, segment][:, ::-1]
    return nodes[1:-1]
