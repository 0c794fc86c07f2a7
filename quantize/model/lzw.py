"""GIF frames whose LZW codes were chosen together with their indices."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Uint8Array

Codes = NDArray[np.uint16]
"""Codes under 256 are palette indices, whatever the palette's size."""

SKIP_CODE = 256
"""The transparent index, through which the previous frame shows."""
FIRST_STRING_CODE = 258
MAX_CODE_COUNT = 4096
BITS_PER_CODE = 11
"""The mean width of a code."""


class CodedFrame(NamedTuple):
    rectangle: tuple[int, int, int, int]
    """Left, top, width and height."""
    strips: list[Codes]
    """Consecutive parts of that rectangle. Each starts with an empty dictionary."""

    @property
    def skips_pixels(self) -> bool:
        return any(SKIP_CODE in strip for strip in self.strips)

    def renumber_indices(self, new_indices: Uint8Array) -> CodedFrame:
        """Return the frame with each palette index i replaced by `new_indices[i]`."""
        new_codes = np.arange(MAX_CODE_COUNT, dtype=np.uint16)
        new_codes[: len(new_indices)] = new_indices
        return self._replace(strips=[new_codes.take(strip) for strip in self.strips])
