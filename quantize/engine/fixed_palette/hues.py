"""Nearest entries of a fixed palette, where the nearest one by distance may have a wrong hue."""

from __future__ import annotations

import numpy as np

from quantize.arrays import BLOCK_SIZE, Floats, Labels, Mask, iter_spans, multiply_matrices
from quantize.color.pixels import OPAQUE, Pixels
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.fixed_palette.tones import ToneMap, is_one_hue
from quantize.engine.matching import Matcher
from quantize.kmeans.nearest import compute_coefficients, to_homogeneous

# Penalties that exclude an entry. If every entry has one, the smallest penalty is accepted first.
_EXCESS_CHROMA_PENALTY = 1e7
LOW_CONTRAST_PENALTY = 2e7
_TRANSLUCENT_PENALTY = 4e7
# The lightest or darkest entry counts as neutral if it lies beyond all neutral entries by the
# palette's lightness range divided by this.
_EXTREME_GAP_DIVISOR = 3
_SPACE = SPACES["perceptual"]


def find_neutral_entries(palette: Pixels) -> Mask:
    """Return the entries that a gray may take: all of them, if none is neutral."""
    lightness, *chroma_axes = _SPACE.to_points(palette)
    is_opaque = palette >= OPAQUE
    is_neutral: Mask = (np.hypot(*chroma_axes) < tuning.NEUTRAL_ENTRY_CHROMA) & is_opaque
    if not is_neutral.any() or is_one_hue(palette[is_opaque]):
        return np.ones(len(palette), bool)
    # Tinted paper and ink colors serve as white and black if no neutral entry is close.
    neutral, opaque = lightness[is_neutral], lightness[is_opaque]
    min_gap = np.ptp(opaque) / _EXTREME_GAP_DIVISOR
    is_neutral |= lightness > max(neutral.max() + min_gap, opaque.max() - 1)
    is_neutral |= lightness < min(neutral.min() - min_gap, opaque.min() + 1)
    return is_neutral


class HueMatcher(Matcher):
    """Finds the entry of least cost, after applying `tone_map` to the color.

    Lost chroma shows as gray blotches, so it and a change of hue cost more than other error.
    An entry with far more chroma than the color is excluded.
    """

    def __init__(self, palette: Pixels, tone_map: ToneMap) -> None:
        super().__init__(palette, _SPACE)
        self._tone_map = tone_map
        self._entries = _SPACE.to_points(palette)
        self._entry_chromas = np.hypot(*self._entries[1:]) * ~find_neutral_entries(palette)
        self._has_hues = not is_one_hue(palette[palette >= OPAQUE])

    def compute_costs(self, colors: Pixels) -> Floats:
        """Return the (n, entries) costs of (n,) opaque `colors`, less a constant for each."""
        points = self._tone_map.map_points(_SPACE.to_points(colors))
        coefficients = compute_coefficients(self._entries.T)
        costs = multiply_matrices(to_homogeneous(points).T, coefficients.T)
        costs += np.float32(_TRANSLUCENT_PENALTY) * (self.palette < OPAQUE)
        if self._has_hues:
            chromas = np.hypot(*points[1:])[:, None]
            directions = points[1:].T / np.maximum(chromas, 1e-6)
            along = multiply_matrices(directions, self._entries[1:])
            losses = np.maximum(np.minimum(chromas, tuning.MAX_CHROMA_LOSS) - along, 0)
            across_sq = (self._entries[1:] ** 2).sum(axis=0) - along * along
            is_chromatic = chromas >= tuning.NEUTRAL_PIXEL_CHROMA
            costs += is_chromatic * (
                tuning.CHROMA_LOSS_WEIGHT * losses * losses + tuning.HUE_ERROR_WEIGHT * across_sq
            )
            max_chromas = (tuning.CHROMA_GAIN * chromas + tuning.CHROMA_MARGIN) * is_chromatic
            costs += np.float32(_EXCESS_CHROMA_PENALTY) * (self._entry_chromas > max_chromas)
        return costs

    def _search_block(self, colors: Pixels) -> Labels:
        labels = super()._search_block(colors)
        inexact = np.flatnonzero((colors >= OPAQUE) & (self.palette[labels] != colors))
        for span in iter_spans(len(inexact), 1 + 2 * BLOCK_SIZE // len(self.palette)):
            labels[inexact[span]] = self.compute_costs(colors[inexact[span]]).argmin(axis=1)
        return labels
