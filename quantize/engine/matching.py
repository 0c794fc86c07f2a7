"""Exact nearest-neighbor mapping of pixels to palette entries."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels, Uint8Array, iter_equal_spans
from quantize.color.pixels import OPAQUE, Pixels, has_alpha
from quantize.color.spaces import ColorSpace
from quantize.engine.color_index import ColorIndex, build_color_index
from quantize.engine.distinct import ExactLookup
from quantize.kmeans.nearest import compute_coefficients, find_lowest_scores, to_homogeneous
from quantize.parallel import map_in_parallel

# The more colors one search has, the more entries it can prune.
_SEARCH_BLOCK_SIZE = 1 << 17


class Matcher:
    """Finds the nearest entries of a palette. Opaque colors map to opaque entries, if any exist."""

    def __init__(self, palette: Pixels, space: ColorSpace, penalties: Floats | None = None) -> None:
        """Add the per-entry `penalties` to the squared distances. Exact matches ignore them."""
        self.palette = palette
        self.exact_lookup = ExactLookup(palette)
        self._space = space
        self._has_alpha = has_alpha(palette)
        self._coefficients = compute_coefficients(space.to_points(palette, alpha=True).T)
        if penalties is not None:
            self._coefficients[:, -1] += penalties
        self._opaque_indices = np.flatnonzero(palette >= OPAQUE)
        # Column 3 is the alpha coordinate, which is 0 for opaque colors.
        self._opaque_coefficients = self._coefficients[self._opaque_indices][:, [0, 1, 2, 4]]

    def find_nearest(self, colors: Pixels) -> Labels:
        """Return the index of the nearest entry for each of the 1-D `colors`."""
        labels = np.empty(len(colors), np.intp)

        def search_span(span: slice) -> None:
            labels[span] = self._search_block(colors[span])

        map_in_parallel(search_span, iter_equal_spans(len(colors), _SEARCH_BLOCK_SIZE))
        return labels

    def map_to_indices(self, pixels: Pixels, color_index: ColorIndex | None = None) -> Uint8Array:
        """Return indices in the shape of `pixels`, whose `color_index` the caller may have."""
        color_index = color_index or build_color_index(pixels.reshape(-1))
        return color_index.map_colors(self.find_nearest).reshape(pixels.shape)

    def _search_block(self, colors: Pixels) -> Labels:
        if len(self._opaque_indices) and not has_alpha(colors):
            labels = find_lowest_scores(
                to_homogeneous(self._space.to_points(colors)), self._opaque_coefficients
            )
            if self._has_alpha:
                labels = self._opaque_indices[labels]
        else:
            labels = find_lowest_scores(
                to_homogeneous(self._space.to_points(colors, alpha=True)), self._coefficients
            )
            # Opaque colors that got a non-opaque entry are searched again among opaque entries.
            mismatches = np.flatnonzero((colors >= OPAQUE) & (self.palette[labels] < OPAQUE))
            if len(self._opaque_indices) and len(mismatches):
                labels[mismatches] = self._search_block(colors[mismatches])
        # Rounding error can exceed the distance between two entries that are one level apart.
        exact_indices, is_exact = self.exact_lookup.find_indices(colors)
        np.copyto(labels, exact_indices, where=is_exact)
        return labels
