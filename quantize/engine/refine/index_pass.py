"""The index pass: direct binary search (Analoui and Allebach, 1992), extended to palettes.

Each pixel gets the candidate entry that minimizes distortion + lambda * bits, with its neighbors
fixed. Pixels three apart share no filter prediction and little blur support, so each of the nine
lattices with that stride is updated in one vector step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quantize.arrays import Floats, Mask, Uint8Array, select_cheapest_entries
from quantize.color.pixels import OPAQUE, Pixels, has_translucent
from quantize.color.spaces import ColorSpace
from quantize.engine import tuning
from quantize.engine.blur import Blur, build_gaussian_taps
from quantize.engine.paeth import Int16Array
from quantize.engine.refine.rates import BitCost, Neighbors
from quantize.kmeans.nearest import find_nearest_centers, to_homogeneous
from quantize.model.params import DistortionWeights

MARGIN = 4
"""Pixels of context on each side of a patch. This is also the radius of the distortion blur."""
_LATTICE_STRIDE = 3
# The (y, x) offset of each lattice, in update order.
_LATTICE_OFFSETS = [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (2, 0), (0, 2), (1, 0), (2, 1)]
_EXCLUSION_PENALTY = 1e12


class Patch(NamedTuple):
    """A rectangle of an image, with up to MARGIN pixels of context. Arrays are (h, w)."""

    pixels: Pixels
    indices: Uint8Array
    visibility: Floats
    """The visibility of each pixel's error, as a weight from 0 to 1."""
    is_locked: Mask
    inner: tuple[slice, slice]
    """The rows and columns to refine, which exclude the margins."""


class IndexPass:
    """Refines the indices of patches for one palette."""

    def __init__(
        self,
        palette: Pixels,
        space: ColorSpace,
        distortion_weights: DistortionWeights,
        bit_cost: BitCost | None,
        lambda_: float,
        is_exhaustive: bool,
    ) -> None:
        """`is_exhaustive` also tries the entry of least distortion, found by a slow search."""
        self._space = space
        self._bit_cost = bit_cost
        self._lambda = lambda_
        self._is_exhaustive = is_exhaustive
        self._has_translucent = has_translucent(palette)
        self.entries = space.to_points(palette, self._has_translucent)
        taps = build_gaussian_taps(tuning.DISTORTION_BLUR_SIGMA, MARGIN)
        self._blur = Blur(taps, _LATTICE_STRIDE)
        direct_weights = distortion_weights.direct[: len(self.entries)]
        self.direct_weights = np.array(direct_weights, np.float32)[:, None]
        # Distortion is quadratic in one pixel's color, and isotropic once the axes are scaled.
        blur_weight = np.float32(tuning.LATTICE_COUPLING * taps[MARGIN] ** 2)
        self._axis_scales = np.sqrt(self.direct_weights + blur_weight)
        self._scaled_entries = self.entries * self._axis_scales
        self._alpha_penalties = np.float32(_EXCLUSION_PENALTY) * (palette < OPAQUE)

    def refine_patch(self, patch: Patch) -> tuple[Uint8Array, Floats]:
        """Return the new indices of `patch.inner`, and (channels + 1, entries) palette statistics.

        These are per-entry sums: the distortion gradient by channel, then the squared mask.
        """
        indices, errors = self._build_padded_state(patch)
        height, width = (side - 2 * MARGIN for side in indices.shape)
        channel_count, entry_count = self.entries.shape
        sums = np.zeros((channel_count + 1, entry_count))
        for y, x in _LATTICE_OFFSETS:
            if y >= height or x >= width:
                continue
            neighbor_slices = [
                np.s_[
                    MARGIN + y + down : MARGIN + height + down : _LATTICE_STRIDE,
                    MARGIN + x + right : MARGIN + width + right : _LATTICE_STRIDE,
                ]
                for down in (-1, 0, 1)
                for right in (-1, 0, 1)
            ]
            neighbors = Neighbors(*(indices[slices].flatten() for slices in neighbor_slices))
            rows, columns = neighbor_slices[4]  # The center of the 3x3 neighborhood.
            lattice = np.s_[y::_LATTICE_STRIDE, x::_LATTICE_STRIDE]
            mask = patch.visibility[patch.inner][lattice].flatten()
            pixels = patch.pixels[patch.inner][lattice]
            lattice_errors = errors[:, rows, columns]
            gradient = self._blur(errors[:, y:, x:]).reshape(channel_count, -1)
            gradient += self.direct_weights * lattice_errors.reshape(channel_count, -1)
            old_points = self._scaled_entries.take(neighbors.center, axis=1, mode="wrap")
            # One Newton step gives the color of least distortion.
            best = self._choose_entries(
                old_points - gradient / (self._axis_scales * mask), neighbors, mask, pixels
            )
            best += (neighbors.center - best) * patch.is_locked[patch.inner][lattice].flatten()
            indices[rows, columns] = best.reshape(lattice_errors.shape[1:])

            best = best.astype(np.intp)
            change = self._scaled_entries.take(best, axis=1, mode="wrap") - old_points
            change *= mask
            lattice_errors += (change / self._axis_scales).reshape(lattice_errors.shape)
            gradient += change * self._axis_scales
            gradient *= mask
            sums += [np.bincount(best, row, entry_count) for row in (*gradient, mask * mask)]
        return indices[MARGIN:-MARGIN, MARGIN:-MARGIN].astype(np.uint8), sums

    def _build_padded_state(self, patch: Patch) -> tuple[Int16Array, Floats]:
        """Return the (h, w) indices and (channels, h, w) masked errors, padded to full margins."""
        rows, columns = patch.inner
        height, width = patch.pixels.shape
        shape = rows.stop - rows.start + 2 * MARGIN, columns.stop - columns.start + 2 * MARGIN
        top, left = MARGIN - rows.start, MARGIN - columns.start
        bottom, right = top + height, left + width
        # PNG's filters read zeros above and left of the image. Below and right of it, nothing is
        # predicted, so the edge is repeated.
        indices = np.zeros(shape, np.int16)
        indices[top:bottom, left:right] = patch.indices
        indices[bottom:] = indices[bottom - 1]
        indices[:, right:] = indices[:, right - 1, None]
        errors = np.zeros((len(self.entries), *shape), np.float32)
        differences = self.entries.take(patch.indices, axis=1, mode="wrap")
        points = self._space.to_points(patch.pixels.reshape(-1), self._has_translucent)
        differences -= points.reshape(differences.shape)
        np.multiply(differences, patch.visibility, out=errors[:, top:bottom, left:right])
        return indices, errors

    def _choose_entries(
        self, targets: Floats, neighbors: Neighbors, mask: Floats, pixels: Pixels
    ) -> Int16Array:
        """Return the (n,) candidates of lowest cost for (channels, n) axis-scaled `targets`."""
        candidate_rows = [neighbors.center]
        if self._bit_cost:
            candidate_rows += [
                neighbors.left,
                neighbors.up,
                neighbors.up_left,
                neighbors.right,
                neighbors.down,
                np.maximum(neighbors.center, 1) - 1,
                np.minimum(neighbors.center + 1, self.entries.shape[1] - 1),
            ]
        if self._is_exhaustive:
            centers = self._scaled_entries.T
            candidate_rows.append(
                find_nearest_centers(to_homogeneous(targets), centers).astype(np.int16)
            )
        candidates = np.array(candidate_rows)
        labels = candidates.astype(np.intp)
        costs: Floats = np.zeros(candidates.shape, np.float32)
        if self._bit_cost:
            costs = self._bit_cost(candidates, neighbors)
            costs *= np.float32(self._lambda) / (mask * mask)
        for channel_entries, channel_targets in zip(self._scaled_entries, targets, strict=True):
            differences = channel_entries.take(labels, mode="wrap")
            differences -= channel_targets
            differences *= differences
            costs += differences
        if self._alpha_penalties.any():
            # Opaque pixels must stay opaque. With binary alpha, every unlocked pixel is opaque.
            penalties = self._alpha_penalties.take(labels, mode="wrap")
            costs += penalties * (pixels >= OPAQUE).ravel() if self._has_translucent else penalties
        return select_cheapest_entries(costs, candidates).astype(np.int16)
