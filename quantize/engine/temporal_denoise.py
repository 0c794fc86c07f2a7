"""Temporal denoising of video: pixels that only jitter are frozen, so noise costs no bytes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Uint8Array, iter_row_spans
from quantize.color.pixels import PIXEL, Pixels, get_channels
from quantize.engine import tuning
from quantize.model.raster import Frame, Raster

# A band that is unchanged for this many frames is skipped, because its drift has converged.
_SETTLING_FRAME_COUNT = 8


def denoise_frames(raster: Raster, threshold: float = tuning.DENOISE_THRESHOLD) -> Raster:
    """Return `raster` with each pixel frozen until it changes by more than `threshold`.

    `threshold` is in 8-bit levels, summed over the channels. A smaller change that persists is
    also applied, once its accumulated drift exceeds DENOISE_DRIFT_RATIO * threshold.
    """

    def iter_frames() -> Iterator[Frame]:
        source_frames = raster.iter_frames()
        first_frame = next(source_frames)
        yield first_frame
        output = previous = first_frame.pixels
        drift = np.zeros(output.shape, np.int16)
        bands = list(iter_row_spans(output.shape))
        unchanged_counts = [_SETTLING_FRAME_COUNT] * len(bands)
        for pixels, duration in source_frames:
            output = output.copy()
            for band, rows in enumerate(bands):
                is_unchanged = np.array_equal(pixels[rows], previous[rows])
                unchanged_counts[band] = unchanged_counts[band] + 1 if is_unchanged else 0
                if unchanged_counts[band] < _SETTLING_FRAME_COUNT:
                    _update_band(output[rows], pixels[rows], drift[rows], threshold)
            previous = pixels
            yield Frame(output, duration)

    return raster._replace(iter_frames=iter_frames, iter_scaled_frames=None)


def _update_band(
    output: Pixels, pixels: Pixels, drift: NDArray[np.int16], threshold: float
) -> None:
    """Copy the `pixels` that changed enough into `output`, and update `drift` in place.

    Comparing with `output` instead of the previous input frame keeps errors from accumulating.
    """
    old, new = get_channels(output), get_channels(pixels)
    maximum = np.maximum(old, new)
    increase = _sum_channels(maximum - old)
    decrease = _sum_channels(maximum - new)
    drift -= (drift + 2) >> 2  # Decay by a quarter, rounded.
    drift += increase - decrease
    is_changed = increase + decrease > int(threshold)
    is_changed |= np.abs(drift) > int(tuning.DENOISE_DRIFT_RATIO * threshold)
    drift *= ~is_changed
    np.copyto(output, pixels, where=is_changed)


def _sum_channels(channels: Uint8Array) -> NDArray[np.int16]:
    """Sum (..., 4) bytes over the last axis, as two 16-bit lanes of a 32-bit word (SWAR)."""
    words = channels.view(PIXEL)[..., 0]
    pair_sums = (words & 0x00FF00FF) + (words >> 8 & 0x00FF00FF)
    total: NDArray[np.int16] = (pair_sums + (pair_sums >> 16)).astype(np.int16)
    return total
