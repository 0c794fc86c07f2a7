"""The BMP features that Pillow ignores: an embedded ICC profile, and alpha in 16-bit pixels."""

from __future__ import annotations

import struct
from typing import IO

from PIL import Image

from quantize.formats.pillow_internals import GRAY_TABLE_LENGTH
from quantize.formats.reading.decode import open_pillow_image

_FILE_HEADER_BYTES = 14
_INFO_HEADER_BYTES = 40
_V5_HEADER_BYTES = 124
_MAX_PROFILE_BYTES = 1 << 24
# The bit count and compression fields: 16 bits per pixel, BI_BITFIELDS.
_BITFIELDS_16 = struct.pack("<HI", 16, 3)
_ARGB_1555_MASKS = struct.pack("<4I", 0x7C00, 0x3E0, 0x1F, 0x8000)
_PROFILE_EMBEDDED = b"DEBM"


def open_bmp(file: IO[bytes]) -> Image.Image:
    prefix = file.read(_FILE_HEADER_BYTES + _V5_HEADER_BYTES)
    file.seek(0)
    image = open_pillow_image(file, "Bmp")
    pixel_offset, header_length = struct.unpack_from("<II", prefix, 10)
    header = prefix[_FILE_HEADER_BYTES : _FILE_HEADER_BYTES + header_length]
    if len(header) >= _INFO_HEADER_BYTES and 0 < (bit_count := header[14]) <= 8:
        color_count = int.from_bytes(header[32:36], "little")
        image.info[GRAY_TABLE_LENGTH] = color_count or 1 << bit_count
    if header[14:20] == _BITFIELDS_16 and header[40:56] == _ARGB_1555_MASKS:
        file.seek(pixel_offset)
        image = _decode_argb_1555(image, file.read(), is_top_down=bool(header[11] & 0x80))
    if len(header) == _V5_HEADER_BYTES and header[56:60] == _PROFILE_EMBEDDED:
        profile_offset, profile_length = struct.unpack_from("<II", header, 112)
        file.seek(_FILE_HEADER_BYTES + profile_offset)
        image.info["icc_profile"] = file.read(min(profile_length, _MAX_PROFILE_BYTES))
    return image


def _decode_argb_1555(image: Image.Image, rows: bytes, is_top_down: bool) -> Image.Image:
    """Return `rows` as an RGBA image, or `image` if they are truncated or do not use alpha."""
    stride = (2 * image.width + 3) // 4 * 4
    if len(rows) < stride * image.height:
        return image
    row_step = 1 if is_top_down else -1
    rgba_image = Image.frombytes("RGBA", image.size, rows, "raw", "BGRA;15", stride, row_step)
    rgba_image.info = image.info
    return rgba_image if rgba_image.getbbox() else image  # All-zero alpha means unused.
