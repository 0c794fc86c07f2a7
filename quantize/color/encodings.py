"""Color primaries and transfer functions (ITU-T H.273), and HDR to SDR tone mapping."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Floats, Uint8Array, iter_row_spans, multiply_matrices
from quantize.color.pixels import OPAQUE, PIXEL, Pixels, get_channels, pack_pixels
from quantize.color.spaces import decode_srgb, encode_srgb

Chromaticities = tuple[float, ...]
"""x and y of white, red, green and blue, as in PNG's cHRM."""
Transfer = Callable[[Floats], Floats]
"""Decodes a signal from 0 to 1 to linear light, where 1 is SDR white."""

_D65 = (0.3127, 0.3290)
_ILLUMINANT_C = (0.310, 0.316)
SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SMPTE_C = (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)
# By H.273 ColourPrimaries code.
PRIMARIES = {
    1: SRGB,
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: _SMPTE_C,
    7: _SMPTE_C,
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    10: (1 / 3, 1 / 3, 1, 0, 0, 1, 0, 0),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_SDR_WHITE_NITS = 203  # The reference white of ITU-R BT.2408.
_HLG_PEAK_NITS = 1000
_PQ_PEAK_NITS = 10_000
_HLG_SYSTEM_GAMMA = 1.2
_BT2100_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
# Tone mapping is the identity up to this fraction of SDR white, and rolls off toward white above.
_TONE_MAP_KNEE = 0.7
_SRGB_TABLE_SIZE = 1 << 16


def _decode_pq(signal: Floats) -> Floats:
    """Apply the PQ EOTF (SMPTE ST 2084)."""
    root = signal ** (32 / 2523)
    ratio: Floats = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
    return _PQ_PEAK_NITS / _SDR_WHITE_NITS * ratio ** (8192 / 1305)


def _decode_hlg(signal: Floats) -> Floats:
    """Apply the inverse HLG OETF, which gives scene light."""
    log_segment = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene_light: Floats = np.where(signal <= 0.5, signal**2 / 3, log_segment)
    return scene_light


def _apply_hlg_system_gamma(linear: Floats) -> None:
    """Convert (3, n) scene light to display light in place, through its luminance (BT.2100)."""
    luminance = np.einsum("c,cn->n", _BT2100_LUMINANCE, linear)
    linear *= _HLG_PEAK_NITS / _SDR_WHITE_NITS * luminance ** (_HLG_SYSTEM_GAMMA - 1)


def _decode_smpte_240(signal: Floats) -> Floats:
    linear: Floats = np.where(
        signal < 0.0913, signal / 4, ((signal + 0.1115) / 1.1115) ** (1 / 0.45)
    )
    return linear


def _decode_smpte_428(signal: Floats) -> Floats:
    return 52.37 / 48 * signal**2.6


@cache
def make_power_transfer(exponent: float) -> Transfer:
    return lambda signal: signal**exponent


# By H.273 TransferCharacteristics code.
CAMERA_TRANSFER_CODES = (1, 6, 11, 14, 15)
"""Chromium displays these by BT.1886 in a PNG, and as sRGB in AVIF and video."""
SRGB_TRANSFER_CODE = 13
TRANSFERS: dict[int, Transfer] = {
    **dict.fromkeys(CAMERA_TRANSFER_CODES, make_power_transfer(2.4)),
    SRGB_TRANSFER_CODE: decode_srgb,
    4: make_power_transfer(2.2),
    5: make_power_transfer(2.8),
    7: _decode_smpte_240,
    8: make_power_transfer(1),
    16: _decode_pq,
    17: _decode_smpte_428,
    18: _decode_hlg,
}


class RgbEncoding(NamedTuple):
    primaries: Chromaticities = SRGB
    transfer: Transfer = decode_srgb

    @classmethod
    def from_codes(cls, primaries: int, transfer: int) -> RgbEncoding | None:
        """Return the encoding for two H.273 codes, or None if both are unspecified or unknown."""
        if primaries not in PRIMARIES and transfer not in TRANSFERS:
            return None
        return cls(PRIMARIES.get(primaries, SRGB), TRANSFERS.get(transfer, decode_srgb))

    @property
    def is_srgb(self) -> bool:
        return self == RgbEncoding()

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_decode_pq, _decode_hlg)

    def to_srgb(self, samples: NDArray[np.unsignedinteger]) -> Pixels:
        """Return (h, w) opaque sRGB pixels from (h, w, 3 or more) `samples` of 8 or 16 bits."""
        pixels = np.full(samples.shape[:2], OPAQUE, PIXEL)
        linear_table = _build_linear_table(self.transfer, 256**samples.itemsize)
        for rows in iter_row_spans(pixels.shape):
            planes = samples[rows].transpose(2, 0, 1)[:3]
            linear = linear_table.take(planes, mode="wrap").reshape(3, -1)
            if self.transfer is _decode_hlg:
                _apply_hlg_system_gamma(linear)
            linear = multiply_matrices(_compute_srgb_matrix(self.primaries), linear)
            if self.is_hdr:
                _apply_tone_mapping(linear)
            table_indices = (linear.clip(0, 1) * (_SRGB_TABLE_SIZE - 1) + 0.5).astype(np.intp)
            for channel, levels in enumerate(_build_srgb_table().take(table_indices, mode="wrap")):
                get_channels(pixels[rows].reshape(-1))[:, channel] = levels
        return pixels

    def clip_to_srgb(self, colors: Pixels) -> Pixels:
        """Return the (n,) `colors` in this encoding, opaque and clipped to the sRGB gamut."""
        linear_table = _build_linear_table(self.transfer, 256)
        matrix = _compute_srgb_matrix(self.primaries)
        linear = linear_table[get_channels(colors).T[:3]]
        linear_srgb = multiply_matrices(matrix, linear).clip(0, 1)
        linear = multiply_matrices(np.linalg.inv(matrix), linear_srgb)
        levels = np.interp(linear, linear_table, np.arange(256))
        return pack_pixels(np.rint(levels).astype(np.uint8).T)


def _apply_tone_mapping(linear: Floats) -> None:
    """Compress the highlights of (3, n) `linear` in place. One gain per pixel preserves hue."""
    excess = np.maximum(linear.max(axis=0) - _TONE_MAP_KNEE, 0)
    mapped_max = 1 - (1 - _TONE_MAP_KNEE) * np.exp(excess / (_TONE_MAP_KNEE - 1))
    linear *= mapped_max / (excess + _TONE_MAP_KNEE)


@lru_cache(maxsize=8)
def _build_linear_table(transfer: Transfer, level_count: int) -> Floats:
    """Return the (level_count,) lookup table from sample value to linear light."""
    return transfer(np.linspace(0, 1, level_count)).astype(np.float32)


@cache
def _build_srgb_table() -> Uint8Array:
    """Return the lookup table from quantized linear light to 8-bit sRGB."""
    return np.rint(encode_srgb(np.linspace(0, 1, _SRGB_TABLE_SIZE))).astype(np.uint8)


@lru_cache(maxsize=8)
def _compute_srgb_matrix(primaries: Chromaticities) -> Floats:
    """Return the (3, 3) matrix from linear RGB in `primaries` to linear sRGB."""
    matrix = np.linalg.solve(_compute_lms_matrix(SRGB), _compute_lms_matrix(primaries))
    return matrix.astype(np.float32)


def _compute_lms_matrix(primaries: Chromaticities) -> Floats:
    """Return the (3, 3) matrix from linear RGB to LMS relative to white (Bradford adaptation)."""
    x, y = np.reshape(primaries, (4, 2)).T
    lms = _BRADFORD @ np.array([x, y, 1 - x - y])
    relative_lms = lms[:, 1:] / lms[:, :1]
    matrix: Floats = relative_lms * np.linalg.solve(relative_lms, np.ones(3))
    return matrix
