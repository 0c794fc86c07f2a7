"""The texture mask: how visible an error is at each pixel, given the contrast around it."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Uint8Array
from quantize.color.pixels import Pixels
from quantize.engine import tuning
from quantize.engine.blur import Blur, build_gaussian_taps, map_local_variance

MASK_SCALE = 255
"""The value of the mask in a smooth area."""
_BLUR_RADIUS_SIGMAS = 2.7


def compute_texture_mask(
    pixels: Pixels, power: float, sigma: float = tuning.MASK_SIGMA
) -> Uint8Array:
    """Return the mask of (h, w) `pixels`. A higher `power` lets texture hide more error."""
    mask = np.empty(pixels.shape, np.uint8)

    def fill_rows(rows: slice, variance: Floats) -> None:
        texture = 1 + np.minimum(variance, tuning.MASK_CAP) / np.float32(tuning.MASK_VARIANCE)
        mask[rows] = MASK_SCALE * texture ** np.float32(-power)

    blur = Blur(build_gaussian_taps(sigma, round(_BLUR_RADIUS_SIGMAS * sigma)))
    map_local_variance(pixels, blur, fill_rows)
    return mask
