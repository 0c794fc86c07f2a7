"""Reference SSIMULACRA2, unoptimized: whole images, float64, and every error map at every scale."""

import numpy as np
from images import to_rgba
from scipy.signal import convolve2d

from quantize.color.spaces import decode_srgb
from quantize.engine.metrics import ssimulacra2 as fast

KERNEL = np.outer(fast._build_blur_taps(), fast._build_blur_taps())


def compute_reference_score(original, distorted):
    """Return the lower of the upstream program's score and the correctly indexed one."""
    return min(compute_indexed_score(original, distorted, is_upstream) for is_upstream in (0, 1))


def compute_indexed_score(original, distorted, is_upstream):
    """Return the score; with alpha, the minimum over a dark and a light background."""
    original, distorted = to_rgba(original) / 255, to_rgba(distorted) / 255
    has_alpha = min(original[..., 3].min(), distorted[..., 3].min()) < 1
    backgrounds = [0.1, 0.9] if has_alpha else [0]
    return min(
        score_linear_rgb(
            *(to_linear_rgb(rgba, background) for rgba in (original, distorted)), is_upstream
        )
        for background in backgrounds
    )


def to_linear_rgb(rgba, background):
    """Composite `rgba` over the gray level `background`, then decode sRGB."""
    alpha = rgba[..., 3:]
    return decode_srgb(rgba[..., :3] * alpha + background * (1 - alpha))


def score_linear_rgb(original, distorted, is_upstream):
    pyramid = [(original, distorted)]
    while len(pyramid) < 6 and min(pyramid[-1][0].shape[:2]) >= 8:
        pyramid.append(tuple(map(downsample_by_two, pyramid[-1])))
    error_norms = [
        compute_error_norms(*(to_xyb(image)[..., channel] for image in image_pair))
        for channel in range(3)
        for image_pair in pyramid
    ]
    # Upstream reads consecutive rows, although each channel has six whatever the number of scales.
    rows = [channel * 6 + scale for channel in range(3) for scale in range(len(pyramid))]
    weights = fast._WEIGHTS[: len(rows)] if is_upstream else fast._WEIGHTS[rows]
    weighted_error = 0.9562382616834844 * (weights * error_norms).sum()
    coefficients = [6.2484966e-05, -0.020884521182843837, 2.326765642916932, 0]
    return 100 - 10 * np.polyval(coefficients, weighted_error) ** 0.6276336467831387


def downsample_by_two(image):
    rows, columns = (np.minimum(np.arange(side + side % 2), side - 1) for side in image.shape[:2])
    return image[rows][:, columns].reshape(len(rows) // 2, 2, -1, 2, 3).mean(axis=(1, 3))


def to_xyb(linear_rgb):
    lms = np.cbrt(linear_rgb @ fast._OPSIN.T + fast._OPSIN_BIAS)
    return lms @ fast._XYB.T + fast._XYB_OFFSET.T


def compute_error_norms(a, b):
    """Return the 1-norms, then the 4-norms, of the SSIM, artifact and detail-loss maps."""
    mean_a, mean_b, mean_aa, mean_bb, mean_ab = (
        convolve2d(plane, KERNEL, "same") for plane in (a, b, a * a, b * b, a * b)
    )
    covariance = mean_ab - mean_a * mean_b
    variance_sum = mean_aa - mean_a**2 + mean_bb - mean_b**2
    ssim = (1 - (mean_a - mean_b) ** 2) * ((2 * covariance + 0.0009) / (variance_sum + 0.0009))
    edge_ratio = (1 + abs(b - mean_b)) / (1 + abs(a - mean_a))
    error_maps = np.array([1 - ssim, edge_ratio - 1, 1 - edge_ratio]).clip(0)
    return [*error_maps.mean(axis=(1, 2)), *(error_maps**4).mean(axis=(1, 2)) ** 0.25]
