"""PNG's Paeth predictor (Paeth, 1991), shared by the PNG writer and the rate models."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Uint8Array

Int16Array = NDArray[np.int16]


def predict_paeth(left: Int16Array, up: Int16Array, up_left: Int16Array) -> Int16Array:
    """Return the argument closest to left + up - up_left, elementwise. Ties go in argument order.

    Relative to `up_left`, let low <= high be the other two and estimate = low + high. The result
    is low if high + estimate <= 0, high if low + estimate >= 0, and otherwise 0. The masks come
    from sign-bit shifts, because boolean masks would be cast on every use.
    """
    left_delta = left - up_left
    up_delta = up - up_left
    low = np.minimum(left_delta, up_delta)
    high = np.maximum(left_delta, up_delta)
    estimate = left_delta + up_delta
    low_mask = high + estimate
    high_mask = low + estimate
    low_mask -= 1
    low_mask >>= 15
    high_mask >>= 15
    low &= low_mask
    high &= np.invert(high_mask, out=high_mask)
    prediction: Int16Array = low  # Reuses the buffer.
    prediction += high
    prediction += up_left
    return prediction


def compute_residuals(indices: Uint8Array, rows: slice) -> Uint8Array:
    """Return the Paeth-filtered bytes of `indices[rows]`. Pixels outside the image count as 0."""
    padded = np.zeros((rows.stop - rows.start + 1, indices.shape[1] + 1), np.int16)
    first_row = 0 if rows.start else 1
    padded[first_row:, 1:] = indices[max(rows.start - 1, 0) : rows.stop]
    left, up, up_left = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    return (padded[1:, 1:] - predict_paeth(left, up, up_left)).astype(np.uint8)
