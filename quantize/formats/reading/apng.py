"""Splitting an animated PNG into its subframes."""

from __future__ import annotations

import struct
from functools import partial

from quantize.formats.chunks import FRAME_CONTROL, PNG_SIGNATURE, build_png_chunk, iter_png_chunks
from quantize.formats.reading.canvas import Animation, Subframe, build_missing_subframe
from quantize.formats.reading.decode import build_damaged_file_error
from quantize.model.raster import check_frame_count

# These apply to every subframe.
_SHARED_CHUNKS = (b"PLTE", b"tRNS", b"iCCP", b"gAMA", b"cHRM", b"sRGB", b"cICP", b"pHYs")


def parse_apng(data: bytes) -> Animation:
    """Return the subframes of `data`, without a default image that is outside the animation.

    Raise EOFError or struct.error if the file is truncated before its first frame.
    """
    chunks = iter_png_chunks(data)
    header = bytes(next(chunks)[1])
    canvas_width, canvas_height = struct.unpack_from(">II", header)
    shared_chunks: list[bytes] = []
    compressed_parts: list[memoryview] = []
    subframes: list[Subframe] = []
    declared_frame_count = play_count = 0
    for chunk_type, body in chunks:
        if chunk_type in _SHARED_CHUNKS:
            shared_chunks.append(build_png_chunk(chunk_type, bytes(body)))
        elif chunk_type == b"acTL":
            declared_frame_count, play_count = struct.unpack(">II", body)
        elif chunk_type == b"fcTL" and len(body) >= FRAME_CONTROL.size:
            _, width, height, left, top, delay_num, delay_den, disposal, blend = (
                FRAME_CONTROL.unpack(body)
            )
            if left + width > canvas_width or top + height > canvas_height:
                raise build_damaged_file_error(f"frame {len(subframes)} exceeds the canvas")
            compressed_parts = []  # The chunks that follow are appended to this list.
            subframe_header = struct.pack(">II", width, height) + header[8:]
            build_file = partial(_build_still_png, subframe_header, shared_chunks, compressed_parts)
            duration_ms = 1000 * delay_num / (delay_den or 100)
            subframes.append(
                Subframe(build_file, left, top, width * height, duration_ms, disposal, bool(blend))
            )
            check_frame_count(len(subframes))
        elif chunk_type == b"IDAT":
            compressed_parts.append(body)
        elif chunk_type == b"fdAT":
            compressed_parts.append(body[4:])  # Skip the sequence number.
    if len(subframes) < declared_frame_count:
        if not subframes:
            raise EOFError
        subframes.append(build_missing_subframe(len(subframes), subframes[-1].duration))
    if not subframes:
        raise build_damaged_file_error("the animation has no frames")
    return Animation(canvas_width, canvas_height, play_count, subframes)


def _build_still_png(
    header: bytes, shared_chunks: list[bytes], compressed_parts: list[memoryview]
) -> bytes:
    return b"".join(
        [
            PNG_SIGNATURE,
            build_png_chunk(b"IHDR", header),
            *shared_chunks,
            build_png_chunk(b"IDAT", b"".join(compressed_parts)),
            build_png_chunk(b"IEND"),
        ]
    )
