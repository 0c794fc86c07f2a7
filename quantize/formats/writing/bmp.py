"""BMP at 1, 4 or 8 bits per pixel, as display drivers expect. Pillow writes only 8."""

from __future__ import annotations

import struct

import numpy as np

from quantize.formats.writing.pillow import build_paletted_image, encode_with_pillow
from quantize.formats.writing.rows import get_bit_depth, pack_rows
from quantize.model.raster import IndexedImage

_FILE_HEADER = struct.Struct("<2sI4xI")  # BITMAPFILEHEADER
_INFO_HEADER = struct.Struct("<IiiHHIIiiII")  # BITMAPINFOHEADER
_PLANE_COUNT = 1
_BI_RGB = 0  # No compression.
_METERS_PER_INCH = 0.0254


def write_bmp(image: IndexedImage, compression: int) -> bytes:
    height, width = image.frames[0].shape
    entry_count = len(image.table)
    # Pillow drops a table in which each entry is the gray of its index, and then misreads 4 bits.
    is_identity = entry_count > 2 and (np.arange(entry_count) == image.table[:, :3].T).all()
    bit_depth = 8 if is_identity else get_bit_depth(entry_count, (1, 4, 8))
    # Rows are stored bottom-up and padded to 4 bytes.
    rows = np.zeros((height, (width * bit_depth + 31) // 32 * 4), np.uint8)
    pack_rows(image.frames[0][::-1], bit_depth, rows)
    bgrx_table = np.pad(image.table[:, 2::-1], ((0, 0), (0, 1))).tobytes()
    pixel_offset = _FILE_HEADER.size + _INFO_HEADER.size + len(bgrx_table)
    pixels_per_meter = [round(dpi / _METERS_PER_INCH) for dpi in image.tags.dpi or (0, 0)]
    file_header = _FILE_HEADER.pack(b"BM", pixel_offset + rows.size, pixel_offset)
    info_header = _INFO_HEADER.pack(
        _INFO_HEADER.size,
        width,
        height,
        _PLANE_COUNT,
        bit_depth,
        _BI_RGB,
        rows.size,
        *pixels_per_meter,
        entry_count,  # biClrUsed
        entry_count,  # biClrImportant
    )
    return b"".join([file_header, info_header, bgrx_table, rows.data])


def write_bmp24(image: IndexedImage, compression: int) -> bytes:
    rgb_image = build_paletted_image(image.frames[0], image.table).convert("RGB")
    save_options = {"dpi": image.tags.dpi} if image.tags.dpi else {}
    return encode_with_pillow(rgb_image, "Bmp", **save_options)
