"""The colors that a person would name: vivid ones, inks, and those that clearly differ."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, sum_by_label
from quantize.color.pixels import Pixels, get_channels
from quantize.color.spaces import (
    HUE_FAMILY_COUNT,
    SPACES,
    compute_hue_difference,
    get_hue_family,
    to_cielch,
)
from quantize.engine import tuning
from quantize.engine.histogram import Histogram

_CANDIDATE_HUES_DEGREES = np.arange(0, 360, 3, dtype=np.float32)
# Inks are looked for among this many peaks of this many most common colors.
_MAX_PEAK_COUNT = 48
_MAX_PEAK_COLORS = 4096


def find_vivid_colors(histogram: Histogram, max_count: int) -> list[int]:
    """Return one color of the image for each colorful hue, the most important hues first."""
    lch = to_cielch(histogram.colors)
    _, chroma, hue = lch
    fractions = histogram.counts / histogram.counts.sum()
    tolerance = tuning.VIVID_HUE_TOLERANCE
    chosen: list[int] = []
    for min_chroma in (tuning.VIVID_PIXEL_CHROMA, tuning.MUTED_PIXEL_CHROMA):
        indices = np.flatnonzero(chroma >= min_chroma)
        families = get_hue_family(hue[indices])
        sizes = sum_by_label(families, fractions[indices], HUE_FAMILY_COUNT)
        hue_sums = sum_by_label(families, fractions[indices] * hue[indices], HUE_FAMILY_COUNT)
        mean_hues = hue_sums / np.maximum(sizes, 1e-12)
        importance = np.minimum(sizes / tuning.FULL_HUE_FRACTION, 1) ** 2 + sizes
        importance[sizes < tuning.MIN_HUE_FRACTION] = 0
        while len(chosen) < max_count:
            is_covered = compute_hue_difference(mean_hues[:, None], hue[chosen]) <= tolerance + 1
            importance[is_covered.any(axis=1)] = 0
            if not importance.any():
                break
            target_hue = _choose_target_hue(mean_hues, importance, max_count - len(chosen))
            is_served = compute_hue_difference(mean_hues, target_hue) <= tolerance
            family = int(np.where(is_served, importance, -1).argmax())
            is_near = compute_hue_difference(hue[indices], target_hue) < tuning.NEAR_HUE_DEGREES
            members = indices[(families == family) | is_near]
            chosen.append(
                members[_find_typical_color(lch[:, members], fractions[members], target_hue)]
            )
            importance[family] = 0
    return list(dict.fromkeys(histogram.colors[chosen].tolist()))


def _choose_target_hue(mean_hues: Floats, importance: Floats, free_count: int) -> Floats:
    """Return the most important family's hue; with too few entries, one that serves two."""
    if np.count_nonzero(importance) <= free_count:
        return mean_hues[importance.argmax(), None]
    differences = compute_hue_difference(_CANDIDATE_HUES_DEGREES[:, None], mean_hues)
    # The last factor only breaks ties, toward the middle.
    served = (differences <= tuning.VIVID_HUE_TOLERANCE - 2) * importance * (1 - differences / 500)
    return _CANDIDATE_HUES_DEGREES[served.sum(axis=1).argmax(), None]


def _find_typical_color(lch: Floats, fractions: Floats, target_hue: Floats) -> int:
    """Return the index of the (3, n) color nearest to their vivid mean and to `target_hue`."""
    lightness, chroma, hue = lch
    mean = np.average(lch[:2], axis=1, weights=fractions * chroma**tuning.VIVID_MEAN_EXPONENT)
    costs = (lightness - mean[0]) ** 2 + (chroma - mean[1]) ** 2
    costs += (tuning.HUE_COST_PER_DEGREE * compute_hue_difference(hue, target_hue)) ** 2
    costs -= tuning.FREQUENCY_BONUS * fractions / fractions.sum()
    return int(costs.argmin())


def find_ink_colors(histogram: Histogram, max_count: int) -> list[int]:
    """Return the colors of flat artwork without blends or noise; none if they cover too little."""
    pixel_count = histogram.counts.sum()
    common = histogram.select_colors((-histogram.counts).argsort(kind="stable")[:_MAX_PEAK_COLORS])
    common = common.scale_counts(1 / pixel_count)
    points = SPACES["perceptual"].to_points(common.colors)
    levels = get_channels(common.colors)[:, :3].astype(np.float64)
    is_large_fill = common.flat_counts > tuning.LARGE_INK_FRACTION
    is_open = np.ones(len(levels), bool)
    inks: list[int] = []
    covered_fraction = 0.0
    for _ in range(_MAX_PEAK_COUNT):
        if not is_open.any() or len(inks) == max_count:
            break
        peak = int(is_open.argmax())
        distances = np.sqrt(((points - points[:, peak, None]) ** 2).sum(axis=0))
        is_member = is_open & (distances < tuning.INK_NOISE_DISTANCE)
        fraction = common.counts[is_member].sum()
        min_distance = distances[inks].min(initial=np.inf)
        is_fill = common.flat_counts[peak] > max(
            tuning.INK_FLAT_FRACTION * fraction, tuning.MIN_FILL_FRACTION
        )
        is_ink = fraction > tuning.LARGE_INK_FRACTION or (
            fraction > tuning.SMALL_INK_FRACTION and not _is_blend(levels[peak], levels[inks])
        )
        if (is_fill and min_distance > tuning.DISTINCT_FILL_DISTANCE) or (
            is_ink and min_distance > tuning.DISTINCT_COLOR_DISTANCE
        ):
            inks.append(peak)
            is_core = is_member & (distances < tuning.INK_NOISE_DISTANCE / 2)
            covered_fraction += common.counts[is_core].sum()
        is_open &= ~is_member | (is_large_fill & (distances > tuning.DISTINCT_FILL_DISTANCE))
    return common.colors[inks].tolist() if covered_fraction > tuning.MIN_INK_COVERAGE else []


def _is_blend(color: Floats, inks: Floats) -> bool:
    """Return True if the RGB `color` lies near the segment between two of the (n, 3) `inks`."""
    starts, directions = inks[:, None], inks[None] - inks[:, None]
    lengths_sq = np.maximum((directions**2).sum(axis=2), 1)
    positions = ((color - starts) * directions).sum(axis=2) / lengths_sq
    blends = starts + positions.clip(0, 1)[..., None] * directions
    distance = np.linalg.norm(blends - color, axis=2).min(initial=np.inf)
    return bool(distance <= tuning.BLEND_TOLERANCE_LEVELS)


def remove_similar_colors(colors: Pixels, counts: Floats, locked_count: int) -> Pixels:
    """Remove each color that is near a locked one or a more common one."""
    points = SPACES["perceptual"].to_points(colors).T
    kept = list(range(locked_count))
    for index in (locked_count + (-counts[locked_count:]).argsort(kind="stable")).tolist():
        distance = np.linalg.norm(points[kept] - points[index], axis=1).min(initial=np.inf)
        if distance > tuning.DISTINCT_COLOR_DISTANCE:
            kept.append(index)
    return colors[kept]
