"""The color spaces in which distance is measured."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quantize.arrays import (
    Floats,
    Labels,
    Uint8Array,
    compute_cube_root,
    iter_spans,
    multiply_matrices,
)
from quantize.color.pixels import Pixels, get_channels, pack_pixels

_ENCODED_LEVELS = np.arange(256) / 255


def decode_srgb(levels: Floats) -> Floats:
    """Return the linear light of sRGB `levels`, both from 0 to 1."""
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


SRGB_TO_LINEAR = decode_srgb(_ENCODED_LEVELS).astype(np.float32)
"""Linear light for each sRGB byte."""

# Oklab's two matrices (Björn Ottosson, 2020).
_RGB_TO_LMS = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ],
    np.float32,
)
_LMS_TO_OKLAB = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)
# Veiling glare, added before the cube root. Without it, indistinguishable near-blacks take entries.
_GLARE = 0.01
_BLACK_LIGHTNESS = _GLARE ** (1 / 3)
_WHITE_LIGHTNESS = (1 + _GLARE) ** (1 / 3)
# Weights of lightness, red-green and blue-yellow. Plain Oklab scores higher on SSIMULACRA2, but
# lets small palettes desaturate colorful regions.
_AXIS_WEIGHTS = np.array([1, 1.2, 1.36])
# Scales the negative b axis. In Oklab, muted blues and teals are so near gray that they merge.
_BLUE_STRETCH = 1.35

# From linear sRGB to XYZ divided by the D65 white point.
_RGB_TO_RELATIVE_XYZ = np.array(
    [[0.43395, 0.37621, 0.18984], [0.2126, 0.7152, 0.0722], [0.01776, 0.10948, 0.87276]], np.float32
)

HUE_FAMILY_COUNT = 12
_CONVERSION_BLOCK_PIXELS = 1 << 18


class ColorSpace(NamedTuple):
    """A color space with three coordinates on about an 8-bit scale, and mid-gray at the origin.

    With alpha, the coordinates are premultiplied and a fourth is added, such that distance is the
    mean error over a black and a white background.
    """

    forward: Callable[[Uint8Array], Floats]
    """Converts (3, n) sRGB bytes to (3, n) coordinates."""
    backward: Callable[[Floats], Floats]
    """Converts (3, n) coordinates to unrounded (3, n) sRGB levels."""
    white_distance: float
    """The distance from mid-gray to white."""

    def to_points(self, colors: Pixels, alpha: bool = False) -> Floats:
        """Return the (3, n) float32 coordinates of the (n,) `colors`, or (4, n) with `alpha`."""
        planes = get_channels(colors).T
        points = np.empty((3 + alpha, len(colors)), np.float32)
        for span in iter_spans(len(colors), _CONVERSION_BLOCK_PIXELS):
            points[:3, span] = self.forward(planes[:3, span])
        if alpha:
            opacity = planes[3] / np.float32(255)
            points[:3] *= opacity
            points[3] = (opacity - 1) * self.white_distance
        return points

    def scale_chroma(self, factor: float) -> ColorSpace:
        """Return this space with its second and third axes multiplied by `factor`."""
        scales = np.array([[1], [factor], [factor]], np.float32)
        return self._replace(
            forward=lambda planes: self.forward(planes) * scales,
            backward=lambda points: self.backward(points / scales),
        )

    def to_colors(self, points: Floats) -> Pixels:
        """Return the (n,) 8-bit colors of the (3, n) or (4, n) `points`."""
        opacity = (
            points[3] / self.white_distance + 1 if len(points) == 4 else np.ones(points.shape[1])
        )
        levels = self.backward(points[:3] / opacity.clip(1e-6, 1))
        channels = np.concatenate([levels, 255 * opacity[None]]).T
        return pack_pixels(np.rint(channels).clip(0, 255).astype(np.uint8))


def encode_srgb(linear: Floats) -> Floats:
    """Return the unrounded sRGB levels, 0 to 255, of `linear` light from 0 to 1."""
    linear = linear.clip(0, 1)
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def _build_perceptual_space() -> ColorSpace:
    """Return Oklab with glare, axis weights and a stretched blue axis."""
    axis_scales = 255 / (_WHITE_LIGHTNESS - _BLACK_LIGHTNESS) * _AXIS_WEIGHTS
    lms_to_points = (_LMS_TO_OKLAB * axis_scales[:, None]).astype(np.float32)
    points_to_lms = np.linalg.inv(lms_to_points.astype(np.float64))
    lms_to_rgb = np.linalg.inv(_RGB_TO_LMS.astype(np.float64))
    linear_with_glare = SRGB_TO_LINEAR + np.float32(_GLARE)
    mid_lightness = np.float32((_WHITE_LIGHTNESS + _BLACK_LIGHTNESS) / 2)

    def convert_from_srgb(planes: Uint8Array) -> Floats:
        lms = multiply_matrices(_RGB_TO_LMS, linear_with_glare.take(planes, mode="wrap"))
        lms = compute_cube_root(lms)
        lms -= mid_lightness
        points = multiply_matrices(lms_to_points, lms)
        np.minimum(points[2], points[2] * np.float32(_BLUE_STRETCH), out=points[2])
        return points

    def convert_to_srgb(points: Floats) -> Floats:
        points = np.stack([*points[:2], np.maximum(points[2], points[2] / _BLUE_STRETCH)])
        lms = (multiply_matrices(points_to_lms, points) + mid_lightness) ** 3
        return encode_srgb(multiply_matrices(lms_to_rgb, lms) - _GLARE)

    return ColorSpace(convert_from_srgb, convert_to_srgb, white_distance=127.5)


def _build_mixing_space(levels: Floats, luma_weights: tuple[float, float, float]) -> ColorSpace:
    """Return a space of luma and two color differences, all linear in the (256,) `levels`.

    `levels` maps each sRGB byte to the scale, 0 to 1, on which dithered pixels are averaged.
    """
    axes = np.array([luma_weights, (0.4, -0.4, 0), (0.17, 0.17, -0.34)])
    matrix = axes.astype(np.float32)
    centered_levels = (255 * levels - 127.5).astype(np.float32)

    def convert_from_srgb(planes: Uint8Array) -> Floats:
        return multiply_matrices(matrix, centered_levels.take(planes))

    def convert_to_srgb(points: Floats) -> Floats:
        centered_rgb = multiply_matrices(np.linalg.inv(axes), points)
        return np.interp(centered_rgb, centered_levels, np.arange(256))

    return ColorSpace(convert_from_srgb, convert_to_srgb, white_distance=127.5)


SPACES = {
    "perceptual": _build_perceptual_space(),
    # Integer coordinates make the float32 nearest-neighbor search exact.
    "rgb": ColorSpace(
        forward=lambda planes: planes - np.float32(128),
        backward=lambda points: points + 128,
        white_distance=127.5 * 3**0.5,
    ),
}
MIXING_SPACES = {
    "encoded": _build_mixing_space(_ENCODED_LEVELS, (0.299, 0.587, 0.114)),  # BT.601
    "linear": _build_mixing_space(SRGB_TO_LINEAR, (0.2126, 0.7152, 0.0722)),  # BT.709
}
"""The spaces for dithering between distant colors."""


def to_cielab(linear: Floats) -> Floats:
    """Return the (3, n) CIELAB coordinates of (3, n) `linear` sRGB from 0 to 1."""
    xyz = multiply_matrices(_RGB_TO_RELATIVE_XYZ, linear)
    f_x, f_y, f_z = np.where(xyz > 216 / 24389, np.cbrt(xyz), xyz * (841 / 108) + 4 / 29)
    return np.array([116 * f_y - 16, 500 * (f_x - f_y), 200 * (f_y - f_z)])


def to_cielch(colors: Pixels) -> Floats:
    """Return the (3, n) CIELAB lightness, chroma and hue in degrees of the (n,) `colors`."""
    lightness, a, b = to_cielab(SRGB_TO_LINEAR.take(get_channels(colors).T[:3]))
    return np.array([lightness, np.sqrt(a * a + b * b), np.degrees(np.arctan2(b, a)) % 360])


def get_hue_family(hue: Floats) -> Labels:
    """Return which of HUE_FAMILY_COUNT equal sectors contains each `hue`, given in degrees."""
    return (hue // (360 // HUE_FAMILY_COUNT)).astype(np.intp) % HUE_FAMILY_COUNT


def compute_hue_difference(first_hue: Floats, second_hue: Floats) -> Floats:
    """Return the angle between the hues, from 0 to 180 degrees."""
    difference: Floats = np.abs(np.abs(np.abs(first_hue - second_hue) - 180) - 180)
    return difference


def compute_luminance(red: int, green: int, blue: int) -> float:
    """Return the relative luminance, 0 to 1, of 8-bit sRGB levels."""
    return float(_RGB_TO_RELATIVE_XYZ[1] @ SRGB_TO_LINEAR[[red, green, blue]])
