"""TGA, ICO, QOI, PCX and DDS, through imageio. Each gives one RGBA image."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from PIL import Image

from quantize.formats.reading.decode import translate_decoder_errors

_MAX_ICON_SIDE = 256


def read_size(data: bytes) -> tuple[int, int]:
    with _open_reader(data) as reader:
        width, height = reader.metadata(index=0)["shape"]
    return width, height


def open_tga(file: IO[bytes]) -> Image.Image:
    """Some writers store alpha without declaring it, and others pad pixels with zeros."""
    data = file.read()
    image = open_with_imageio(io.BytesIO(data))
    declared_alpha_bits = data[17] & 15
    is_padded = not declared_alpha_bits and not image.getchannel("A").getbbox()
    return image.convert("RGB") if is_padded else image


def open_ico(file: IO[bytes]) -> Image.Image:
    """FFmpeg writes masks without row padding, and Pillow would take pixels for the shortfall."""
    data = bytearray(file.read())
    copies = b""
    with translate_decoder_errors():
        for entry_offset in range(6, 6 + 16 * data[4], 16):
            length, offset = struct.unpack_from("<II", data, entry_offset + 8)
            if offset + length > len(data) or not data.startswith(b"\x28\0\0\0", offset):
                continue  # Truncated, or not a BITMAPINFOHEADER.
            width, height, depth, color_count = struct.unpack_from("<4xII2xH16xI", data, offset)
            height //= 2  # It includes the mask.
            table_length = 4 * (color_count or (1 << depth if depth <= 8 else 0))
            mask_start = 40 + table_length + (width * depth + 31) // 32 * 4 * height
            full_length = mask_start + (width + 31) // 32 * 4 * height
            if mask_start <= length < full_length and max(width, height) <= _MAX_ICON_SIDE:
                mask = data[offset + mask_start : offset + length].ljust(
                    full_length - mask_start, b"\0"
                )
                # The mask is read from the end of the entry, so the entry is extended to a copy.
                copies += mask
                struct.pack_into("<I", data, entry_offset + 8, len(data) + len(copies) - offset)
    return open_with_imageio(io.BytesIO(data + copies))


def open_with_imageio(file: IO[bytes]) -> Image.Image:
    with _open_reader(file.read()) as reader:
        # imageio's default mode would drop a palette's transparency.
        return Image.fromarray(reader.read(index=0, mode="RGBA"))


@contextmanager
def _open_reader(data: bytes) -> Iterator[Any]:
    import imageio.v3 as imageio

    with (
        translate_decoder_errors(),
        imageio.imopen(io.BytesIO(data), "r", plugin="pillow") as reader,
    ):
        yield reader
