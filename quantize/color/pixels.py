"""Packed pixels: one little-endian uint32 each, with red in the low byte and alpha in the high.

A fully transparent pixel is always 0, so hidden colors never count as colors.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Uint8Array

Pixels = NDArray[np.integer]
"""The dtype is always PIXEL, but type checkers cannot track that through arithmetic."""

PIXEL = np.dtype("<u4")
TRANSPARENT = 0
OPAQUE = 0xFF000000
"""The alpha bits. A pixel is opaque if pixel >= OPAQUE."""
RGB_BITS = 0x00FFFFFF
HALF_ALPHA = 128
MAX_COLORS = 256


def get_channels(pixels: Pixels) -> Uint8Array:
    """Return a (..., 4) RGBA byte view of the (...) `pixels`."""
    return pixels[..., None].view(np.uint8)


def pack_pixels(channels: Uint8Array) -> Pixels:
    """Return new (...) pixels from (..., 3) RGB or (..., 4) RGBA bytes."""
    pixels = np.full(channels.shape[:-1], OPAQUE, PIXEL)
    if channels.shape[-1] == 4:
        get_channels(pixels)[...] = channels
        return clear_hidden_colors(pixels)
    for channel in range(3):  # Faster than one copy with an inner loop of length 3.
        get_channels(pixels)[..., channel] = channels[..., channel]
    return pixels


def clear_hidden_colors(pixels: Pixels) -> Pixels:
    """Zero the RGB of fully transparent pixels in place, and return `pixels`."""
    pixels *= pixels > RGB_BITS
    return pixels


def has_alpha(pixels: Pixels) -> bool:
    return bool(pixels.size and pixels.min() < OPAQUE)


def has_translucent(pixels: Pixels) -> bool:
    return bool(((pixels < OPAQUE) & (pixels != TRANSPARENT)).any())


def flatten_alpha(pixels: Pixels, backdrop: int) -> Pixels:
    """Composite `pixels` over the opaque `backdrop`, in gamma-encoded values as browsers do."""
    alpha = pixels >> 24
    flattened = np.full(pixels.shape, OPAQUE, PIXEL)
    for shift in (0, 8, 16):
        weighted_sum = (pixels >> shift & 255) * alpha + (backdrop >> shift & 255) * (255 - alpha)
        flattened |= (weighted_sum + 127) // 255 << shift
    return flattened


def threshold_alpha(pixels: Pixels, threshold: int) -> Pixels:
    """Return `pixels` with binary alpha: opaque if alpha >= `threshold`, else transparent."""
    return (pixels | OPAQUE) * (pixels >= threshold << 24)


def snap_to_grid(colors: Pixels, bits: str | None) -> Pixels:
    """Round `colors` to `bits`, the bit depths of R, G, B and optionally A, such as "565"."""
    if bits is None:
        return colors
    max_levels = 2.0 ** np.array([int(digit) for digit in bits.ljust(4, "8")]) - 1
    grid_levels = np.rint(get_channels(colors) * (max_levels / 255))
    return pack_pixels(np.rint(grid_levels * (255 / max_levels)).astype(np.uint8))


def count_alpha_levels(colors: Pixels) -> int:
    """Return 1 if all `colors` are opaque, 2 if their alpha is binary, else 256."""
    return 256 if has_translucent(colors) else 2 if has_alpha(colors) else 1


def remove_tint(colors: Pixels) -> None:
    """Copy green to red and blue in the (n,) `colors`, so that rounding error cannot tint grays."""
    get_channels(colors)[:, :3] = get_channels(colors)[:, 1:2]


def is_grayscale(colors: Pixels) -> bool:
    return not ((colors ^ colors >> 8) & 0xFFFF).any()
