"""PNG decoding beyond Pillow's: metadata order, truncation checks, and faster inflation."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import IO

import deflate
from PIL import Image

from quantize.arrays import iter_row_spans, iter_spans
from quantize.errors import InputError
from quantize.formats.chunks import (
    PNG_CHUNK_OVERHEAD_BYTES,
    PNG_SIGNATURE,
    build_png_chunk,
    find_ignored_chunks,
    iter_png_chunks,
    list_png_chunk_offsets,
)
from quantize.formats.pillow_internals import unfilter_png_rows
from quantize.formats.reading.decode import (
    DecodedImage,
    build_damaged_file_error,
    decode_image,
    open_pillow_image,
    translate_decoder_errors,
)
from quantize.parallel import prefetch_items

_MIN_STREAMED_PIXELS = 1 << 16
_BAND_PIXELS = 1 << 17
# libdeflate inflates only whole streams, but three times as fast as zlib does on a second core.
_MAX_LIBDEFLATE_BYTES = 24_000_000
_INFLATE_INPUT_BYTES = 1 << 18
_LENGTH_CHECK_BYTES = 1 << 20
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_METADATA_CHUNKS = (b"eXIf", *_TEXT_CHUNKS)
# Keywords of the text chunks that can hold an orientation.
_ORIENTATION_KEYWORDS = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0", b"exif\0")
_MAX_TEXT_BYTES = 1 << 19
# Pillow refuses a file whose profile is about twice this large.
_MAX_PILLOW_PROFILE_BYTES = 1 << 19
_MAX_PROFILE_BYTES = 1 << 24
_CHANNEL_COUNTS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # By color type.
# A pass is (first column, first row, column step, row step).
_SEQUENTIAL_PASSES = ((0, 0, 1, 1),)
_ADAM7_PASSES = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)


def open_png(file: IO[bytes]) -> Image.Image:
    """Open `file` with its orientation metadata moved before the pixel data.

    Other text chunks and those that browsers ignore are dropped, and a missing IEND is added.
    """
    data = file.read()
    chunks = list(iter_png_chunks(data))
    first_type = chunks[0][0] if chunks else None
    if first_type == b"CgBI":
        raise InputError("Apple's CgBI variant of PNG is not supported; save it as a standard PNG")
    if first_type != b"IHDR":
        raise build_damaged_file_error("the first chunk is not IHDR")
    ignored_indices = find_ignored_chunks(data)
    effective_chunks = [chunk for index, chunk in enumerate(chunks) if index not in ignored_indices]
    orientation_chunks = [
        build_png_chunk(chunk_type, bytes(body))
        for chunk_type, body in effective_chunks
        if chunk_type == b"eXIf"
        or (chunk_type in _TEXT_CHUNKS and _is_orientation_text(chunk_type, bytes(body)))
    ]
    offsets = list_png_chunk_offsets(data)
    has_end_chunk = len(data) >= offsets[-1] + PNG_CHUNK_OVERHEAD_BYTES
    dropped_indices = ignored_indices | {
        index for index, (chunk_type, _) in enumerate(chunks) if chunk_type in _METADATA_CHUNKS
    }
    profile = next(
        (_inflate_profile(body) for name, body in effective_chunks if name == b"iCCP"), b""
    )
    if len(profile) > _MAX_PILLOW_PROFILE_BYTES:
        dropped_indices |= {index for index, (name, _) in enumerate(chunks) if name == b"iCCP"}
    if not has_end_chunk or dropped_indices:
        view = memoryview(data)
        header, *image_chunks = (
            view[start:end]
            for index, (start, end) in enumerate(pairwise(offsets))
            if index not in dropped_indices
        )
        end_chunk = build_png_chunk(b"IEND")
        data = b"".join([PNG_SIGNATURE, header, *orientation_chunks, *image_chunks, end_chunk])
    image = open_pillow_image(io.BytesIO(data), "Png")
    if profile:
        image.info["icc_profile"] = profile
    for chunk_type, body in effective_chunks:
        if chunk_type == b"cICP":
            image.info["cicp"] = struct.unpack_from("BB", body)
    return image


def _inflate_profile(body: memoryview) -> bytes:
    """Return the profile in an iCCP chunk, cut to _MAX_PROFILE_BYTES; empty if it is damaged."""
    try:
        return zlib.decompressobj().decompress(
            bytes(body).partition(b"\0")[2][1:], _MAX_PROFILE_BYTES
        )
    except zlib.error:
        return b""


def _is_orientation_text(chunk_type: bytes, body: bytes) -> bool:
    """Return True if this text chunk can hold an orientation and inflates to a bounded size."""
    if not body.startswith(_ORIENTATION_KEYWORDS) or len(body) > _MAX_TEXT_BYTES:
        return False
    payload = body.partition(b"\0")[2]
    if chunk_type == b"tEXt" or (chunk_type == b"iTXt" and payload[:1] == b"\0"):
        return True  # The text is not compressed.
    compressed = payload[1:] if chunk_type == b"zTXt" else payload[2:].split(b"\0", 2)[-1]
    try:
        return len(zlib.decompressobj().decompress(compressed, _MAX_TEXT_BYTES)) < _MAX_TEXT_BYTES
    except zlib.error:
        return False


def decode_png(image: Image.Image, data: bytes) -> DecodedImage:
    """Decode `image`, which was opened from `data`.

    Raise EOFError if rows are missing. Pillow would leave them black.
    """
    (_, header), *chunks = iter_png_chunks(data)
    compressed_parts = [body for chunk_type, body in chunks if chunk_type == b"IDAT"]
    width, height, bit_depth, color_type, is_interlaced = struct.unpack(">IIBBxxB", header)
    if color_type not in _CHANNEL_COUNTS or (width, height) != image.size:
        raise build_damaged_file_error("invalid or repeated IHDR chunk")
    if (
        image.mode in ("RGB", "RGBA")
        and bit_depth == 8
        and not is_interlaced
        and width * height >= _MIN_STREAMED_PIXELS
    ):
        return decode_image(image, _iter_unfiltered_bands(image, compressed_parts))
    decoded = decode_image(image)
    # A nonzero last row proves that a sequential image is complete.
    if is_interlaced or not any(image.crop((0, height - 1, width, height)).tobytes()):
        bits_per_pixel = bit_depth * _CHANNEL_COUNTS[color_type]
        length = _compute_inflated_length(width, height, bits_per_pixel, is_interlaced)
        block_lengths = [span.stop - span.start for span in iter_spans(length, _LENGTH_CHECK_BYTES)]
        for _block in _iter_inflated_blocks(compressed_parts, block_lengths):
            pass
    return decoded


def _compute_inflated_length(
    width: int, height: int, bits_per_pixel: int, is_interlaced: bool
) -> int:
    """Return the length in bytes of all scanlines, including their filter type bytes."""
    length = 0
    for left, top, x_step, y_step in _ADAM7_PASSES if is_interlaced else _SEQUENTIAL_PASSES:
        if column_count := len(range(left, width, x_step)):
            row_count = len(range(top, height, y_step))
            length += row_count * (1 + (column_count * bits_per_pixel + 7) // 8)
    return length


def _iter_unfiltered_bands(
    image: Image.Image, compressed_parts: list[memoryview]
) -> Iterator[Image.Image]:
    """Yield the rows of an 8-bit RGB or RGBA `image` in bands, from top to bottom."""
    width, height = image.size
    stride = 1 + len(image.mode) * width
    band_lengths = [
        stride * (rows.stop - rows.start) for rows in iter_row_spans((height, width), _BAND_PIXELS)
    ]
    previous_row = bytes(stride)
    for scanlines in _inflate_bands(compressed_parts, band_lengths):
        # Filters refer to the previous row, so it is prepended with filter type 0 (None).
        row_count = 1 + len(scanlines) // stride
        scanline_data = previous_row + scanlines
        with translate_decoder_errors():
            band = unfilter_png_rows(image.mode, (width, row_count), scanline_data)
        previous_row = b"\0" + band.crop((0, row_count - 1, width, row_count)).tobytes()
        band = band.crop((0, 1, width, row_count))
        band.info = image.info
        yield band


def _inflate_bands(compressed_parts: list[memoryview], lengths: list[int]) -> Iterator[bytearray]:
    """Inflate blocks of `lengths` bytes with libdeflate, or else with zlib on a second thread."""
    total_length = sum(lengths)
    if total_length <= _MAX_LIBDEFLATE_BYTES:
        # libdeflate rejects excess data, which browsers and the zlib fallback accept.
        with suppress(deflate.DeflateError):
            inflated = deflate.zlib_decompress(b"".join(compressed_parts), total_length)
            if len(inflated) == total_length:
                offsets = accumulate(lengths, initial=0)
                return (inflated[start:end] for start, end in pairwise(offsets))
    return prefetch_items(_iter_inflated_blocks(compressed_parts, lengths))


def _iter_inflated_blocks(
    compressed_parts: list[memoryview], lengths: list[int]
) -> Iterator[bytearray]:
    """Yield blocks of `lengths` bytes from a zlib stream. Raise EOFError if it ends early."""
    decompressor = zlib.decompressobj()
    inputs = (
        part[start : start + _INFLATE_INPUT_BYTES]
        for part in compressed_parts
        for start in range(0, len(part), _INFLATE_INPUT_BYTES)
    )
    for length in lengths:
        block = bytearray()
        while len(block) < length:
            compressed = decompressor.unconsumed_tail or next(inputs, b"")
            try:
                inflated = decompressor.decompress(compressed, length - len(block))
            except zlib.error as error:
                raise build_damaged_file_error(str(error)) from error
            if not compressed and not inflated:
                raise EOFError
            block += inflated
        yield block
