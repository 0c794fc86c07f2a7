"""Anchor colors: entries that k-means may not move, for colors that it would blur or drop.

k-means minimizes the mean error, so it misrepresents whatever is small: a fill, a rare hue, an
accent. Each such region gets one error, relative to what the eye tolerates for it, and regions
with an error over 1 get anchors until a budget is spent.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quantize.arrays import Floats, Labels, Mask, sum_by_label
from quantize.color.pixels import HALF_ALPHA, OPAQUE, Pixels
from quantize.color.spaces import (
    HUE_FAMILY_COUNT,
    SPACES,
    compute_hue_difference,
    get_hue_family,
    to_cielch,
)
from quantize.engine import tuning
from quantize.kmeans.nearest import compute_squared_distances, find_nearest_centers, to_homogeneous
from quantize.kmeans.points import WeightedPoints

FILL, HUE, BIN = range(3)
"""The kinds of region. A misrepresented bin is the seed of an accent."""

# With more entries than this, every vivid hue has one anyway.
_MAX_HUE_CHECK_ENTRIES = 48
# Each seed costs a pass over the regions, and most seeds in noise are too small.
_MAX_SEED_COUNT = 64
_SPACE = SPACES["perceptual"]


class ColorRegions(NamedTuple):
    """An image's fills, then its vivid hue families, then bins that hold all of its pixels."""

    kinds: Labels
    coordinates: Floats
    """(d, n) in the space of the fit."""
    pixel_counts: Floats
    """(n,) without isolated pixels, which may be noise."""
    fill_colors: Pixels
    """The exact colors of the fills, the largest first."""


def build_color_regions(
    fill_colors: Pixels, coordinates: Floats, pixel_counts: Floats, entry_count: int
) -> ColorRegions:
    """Insert the hue families among (d, n) `coordinates`, which are the fills' and the bins'."""
    fill_count, hue_count = len(fill_colors), 0
    if entry_count <= _MAX_HUE_CHECK_ENTRIES:
        bins, bin_counts = coordinates[:, fill_count:], pixel_counts[fill_count:]
        chroma, hue = _to_chroma_and_hue(bins)
        vivid = WeightedPoints(bins, bin_counts * (chroma >= tuning.VIVID_PIXEL_CHROMA))
        means, counts = vivid.compute_means(get_hue_family(hue), HUE_FAMILY_COUNT)
        large_count = tuning.LARGE_HUE_FRACTION * bin_counts.sum()
        is_present = counts >= min(max(large_count, 3), tuning.MIN_ANCHOR_PIXELS)
        hue_count = int(is_present.sum())
        coordinates = np.hstack([coordinates[:, :fill_count], means[is_present].T, bins])
        pixel_counts = np.concatenate([pixel_counts[:fill_count], counts[is_present], bin_counts])
    sizes = fill_count, hue_count, len(pixel_counts) - fill_count - hue_count
    kinds = np.repeat([FILL, HUE, BIN], sizes)
    return ColorRegions(kinds, coordinates.astype(np.float32), pixel_counts, fill_colors)


def find_anchor_colors(
    regions: ColorRegions, centers: Floats, costs: Floats, budget: float
) -> tuple[list[int], float]:
    """Return the colors that need an entry beside the (k, d) `centers`, and the remaining budget.

    An anchor takes `costs[kind]` of `budget`.
    """
    homogeneous, is_bin = to_homogeneous(regions.coordinates), regions.kinds == BIN
    labels = find_nearest_centers(homogeneous, centers)
    distances_sq = compute_squared_distances(homogeneous, centers, labels)
    weights = regions.pixel_counts * is_bin + 1e-9
    typical_sq = float(distances_sq @ weights / weights.sum())
    tolerance_sq = max(tuning.ACCENT_DISTANCE**2, tuning.ACCENT_CONTRAST**2 * typical_sq)
    errors = np.sqrt(distances_sq / tolerance_sq)
    if not is_bin.all():
        errors[~is_bin] = _compute_hue_errors(regions, centers, labels[~is_bin])
    return _cover_regions(regions, errors, tolerance_sq, costs, budget)


def snap_centers_to_fills(regions: ColorRegions, centers: Floats, fixed_count: int) -> Floats:
    """Move each free center onto its largest fill, if that is a large fraction of its cluster."""
    fill_count, counts = len(regions.fill_colors), regions.pixel_counts
    if not fill_count:
        return centers
    labels = find_nearest_centers(to_homogeneous(regions.coordinates), centers)
    fill_labels = labels[:fill_count]
    cluster_counts = sum_by_label(labels, counts * (regions.kinds == BIN))[fill_labels]
    is_dominant = counts[:fill_count] >= tuning.FILL_CLUSTER_FRACTION * cluster_counts
    is_dominant &= fill_labels >= fixed_count
    if centers.shape[1] == 4:  # Opaque pixels take only opaque entries.
        is_dominant &= (regions.fill_colors >= OPAQUE) | (centers[fill_labels, 3] < 0)
    dominant = np.flatnonzero(is_dominant)[::-1]  # The largest is assigned last.
    centers = centers.copy()
    centers[fill_labels[dominant]] = regions.coordinates.T[dominant]
    return centers


def _compute_hue_errors(regions: ColorRegions, centers: Floats, labels: Labels) -> Floats:
    """Return the hue error of each fill and hue family, whose entries are `labels`."""
    count = len(labels)
    chroma, hue = _to_chroma_and_hue(np.hstack([regions.coordinates[:, :count], centers.T]))
    vectors = chroma * np.exp(1j * np.radians(hue))
    # As in CIE94, the tolerance grows with chroma.
    scale = np.maximum(chroma[:count], chroma[count + labels]) + tuning.HUE_ERROR_CHROMA_OFFSET
    errors = np.abs(vectors[:count] - vectors[count + labels]) / (
        tuning.HUE_ERROR_TOLERANCE * scale
    )
    # A hue family needs only some vivid entry of its hue, but if it is large it always needs that.
    vivid_hues = hue[count:][chroma[count:] >= tuning.VIVID_ENTRY_CHROMA]
    gaps = compute_hue_difference(hue[:count, None], vivid_hues).min(axis=1, initial=180)
    family_errors = gaps / tuning.VIVID_HUE_TOLERANCE
    is_small = ~_is_large(regions)[:count]
    family_errors[is_small] = np.minimum(family_errors, errors)[is_small]
    hue_errors: Floats = np.where(regions.kinds[:count] == HUE, family_errors.clip(max=2), errors)
    return hue_errors


def _cover_regions(
    regions: ColorRegions, errors: Floats, tolerance_sq: float, costs: Floats, budget: float
) -> tuple[list[int], float]:
    """Return anchors and the remaining budget, by greedy set cover of the regions in error."""
    indices = np.flatnonzero((errors > 1) & (regions.pixel_counts > 0))
    kinds, points = regions.kinds[indices], regions.coordinates.T[indices]
    counts = regions.pixel_counts[indices]
    priorities = counts * errors[indices] ** 2
    anchors = []
    for _ in range(_MAX_SEED_COUNT):
        priorities[costs[kinds] > budget] = 0
        if not priorities.any():
            break
        seed = int(priorities.argmax())
        distances_sq = ((points - points[seed]) ** 2).sum(axis=1)
        priorities[seed], point = 0, points[seed]
        if kinds[seed] == BIN:
            is_member = (kinds == BIN) & (distances_sq <= tuning.ACCENT_RADIUS**2)
            priorities[is_member] = 0
            if counts[is_member].sum() < tuning.MIN_ANCHOR_PIXELS:
                continue
            point = np.average(points[is_member], axis=0, weights=counts[is_member])
        elif kinds[seed] == HUE and _is_large(regions)[indices[seed]]:
            point = _extend_hue_family(regions, point)
        if kinds[seed] == FILL:
            anchors.append(int(regions.fill_colors[indices[seed]]))
        else:
            is_opaque = len(point) == 4 and points[seed, 3] >= 0
            anchors.append(int(_SPACE.to_colors(point[:, None])[0]) | OPAQUE * bool(is_opaque))
        budget -= costs[kinds[seed]]
        chroma, hue = _to_chroma_and_hue(np.vstack([points, point]).T)
        has_same_hue = compute_hue_difference(hue[:-1], hue[-1]) <= tuning.VIVID_HUE_TOLERANCE
        has_same_hue &= chroma[-1] >= tuning.VIVID_ENTRY_CHROMA
        priorities[(kinds == HUE) & has_same_hue] = 0
        radii_sq = np.where(kinds == BIN, tolerance_sq, tuning.ACCENT_RADIUS**2)
        priorities[distances_sq <= radii_sq] = 0
    return anchors, budget


def _extend_hue_family(regions: ColorRegions, point: Floats) -> Floats:
    """Return the mean of the bins of the hue of `point`, down to where it is barely vivid.

    An entry of that color serves more pixels than one of the most vivid color does.
    """
    is_bin = regions.kinds == BIN
    bins, counts = regions.coordinates[:, is_bin], regions.pixel_counts[is_bin]
    chroma, hue = _to_chroma_and_hue(np.column_stack([bins, point]))
    has_hue = compute_hue_difference(hue[:-1], hue[-1]) < tuning.VIVID_HUE_TOLERANCE
    members = np.flatnonzero(has_hue & (counts > 0) & (chroma[:-1] > tuning.MIN_HUE_MEMBER_CHROMA))
    members = members[(-chroma[members]).argsort()]
    surplus = np.cumsum(counts[members] * (chroma[members] - tuning.HUE_ANCHOR_CHROMA))
    members = members[surplus > 0]
    return np.average(bins[:, members], axis=1, weights=counts[members]) if len(members) else point


def _is_large(regions: ColorRegions) -> Mask:
    total_count = regions.pixel_counts[regions.kinds == BIN].sum()
    is_large: Mask = regions.pixel_counts >= tuning.LARGE_HUE_FRACTION * total_count
    return is_large


def _to_chroma_and_hue(points: Floats) -> tuple[Floats, Floats]:
    """Return CIELAB chroma and hue of (d, n) `points`. A mostly transparent one has no chroma."""
    colors = _SPACE.to_colors(points)
    _, chroma, hue = to_cielch(colors)
    return chroma * (colors >> 24 >= HALF_ALPHA), hue
