"""Packing LZW codes into a GIF's data sub-blocks (GIF89a, appendix F)."""

from __future__ import annotations

import numpy as np

from quantize.model.lzw import FIRST_STRING_CODE, MAX_CODE_COUNT, SKIP_CODE, Codes

_MAX_SUB_BLOCK_BYTES = 255


def pack_codes(strips: list[Codes], min_code_size: int, transparent_index: int) -> bytes:
    """Return the sub-blocks of `strips`, without the terminator."""
    clear_code = 1 << min_code_size
    file_codes = np.arange(MAX_CODE_COUNT)
    file_codes[FIRST_STRING_CODE:] += clear_code + 2 - FIRST_STRING_CODE
    file_codes[SKIP_CODE] = transparent_index
    # The code at index n of a strip is as wide as clear_code + 1 + n, the highest that it may be.
    widths_by_index = np.frexp(np.arange(clear_code + 1, MAX_CODE_COUNT))[1]
    code_parts = [np.array([clear_code])]
    width_parts = [widths_by_index[:1]]
    for strip in strips:
        code_parts += [file_codes.take(strip), np.array([clear_code])]
        width_parts.append(widths_by_index[: len(strip) + 1])
    codes, widths = np.concatenate(code_parts), np.concatenate(width_parts)
    codes[-1] = clear_code + 1  # End of information.

    bits = np.unpackbits(codes.astype("<u2").view(np.uint8), bitorder="little").reshape(-1, 16)
    data = np.packbits(bits[np.arange(16) < widths[:, None]], bitorder="little").tobytes()
    starts = range(0, len(data), _MAX_SUB_BLOCK_BYTES)
    blocks = (data[start : start + _MAX_SUB_BLOCK_BYTES] for start in starts)
    return b"".join(bytes([len(block)]) + block for block in blocks)
