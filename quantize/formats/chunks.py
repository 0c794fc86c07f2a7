"""Parsing and building the chunks of PNG and of RIFF (WebP)."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import accumulate

import deflate

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_CHUNK_OVERHEAD_BYTES = 12
FRAME_CONTROL = struct.Struct(">IIIIIHHBB")
"""fcTL: sequence, width, height, left, top, delay numerator and denominator, dispose, blend."""
PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT", b"iDOT")
"""New pixel data replaces these. Apple's iDOT holds offsets into the old data."""
COLOR_CHUNKS = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI")
# Their safe-to-copy bit is clear, but they stay valid with new pixels or can be converted.
_COPYABLE_CHUNKS = (b"bKGD", b"sBIT", b"sPLT", b"tIME", b"sCAL", b"sTER")


def build_png_chunk(chunk_type: bytes, body: bytes | bytearray = b"") -> bytes:
    length = struct.pack(">I", len(body))
    return b"".join([length, chunk_type, body, _compute_crc(chunk_type, body)])


def _compute_crc(chunk_type: bytes, body: bytes | bytearray | memoryview) -> bytes:
    return struct.pack(">I", deflate.crc32(body, deflate.crc32(chunk_type)))


def iter_png_chunks(file: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type and body, up to IEND or the end of `file`.

    The last body of a truncated file is shorter than its declared length.
    """
    view = memoryview(file)
    offset = len(PNG_SIGNATURE)
    while offset + 8 <= len(view):
        length, chunk_type = struct.unpack_from(">I4s", view, offset)
        if chunk_type == b"IEND":
            return
        yield chunk_type, view[offset + 8 : offset + 8 + length]
        offset += PNG_CHUNK_OVERHEAD_BYTES + length


def list_png_chunk_offsets(file: bytes) -> list[int]:
    """Return the offset of each chunk of `iter_png_chunks`, and then the end of the last."""
    lengths = (PNG_CHUNK_OVERHEAD_BYTES + len(body) for _, body in iter_png_chunks(file))
    return list(accumulate(lengths, initial=len(PNG_SIGNATURE)))


def _iter_stored_crcs(file: bytes) -> Iterator[tuple[bytes, memoryview, bytes]]:
    """Yield each chunk's type, body and stored CRC, which is shorter if `file` is truncated."""
    ends = list_png_chunk_offsets(file)[1:]
    for (chunk_type, body), end in zip(iter_png_chunks(file), ends, strict=True):
        yield chunk_type, body, file[end - 4 : end]


def find_ignored_chunks(file: bytes) -> set[int]:
    """Return the indices of the chunks that browsers ignore: damaged, or color after the pixels."""
    ignored_indices = set()
    has_pixels = False
    for index, (chunk_type, body, crc) in enumerate(_iter_stored_crcs(file)):
        has_pixels |= chunk_type == b"IDAT"
        if chunk_type not in PIXEL_CHUNKS and (
            (has_pixels and chunk_type in COLOR_CHUNKS) or _compute_crc(chunk_type, body) != crc
        ):
            ignored_indices.add(index)
    return ignored_indices


def iter_effective_chunks(file: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Like `iter_png_chunks`, without the ignored chunks, which a rewrite must not revive."""
    ignored_indices = find_ignored_chunks(file)
    chunks = enumerate(iter_png_chunks(file))
    return (chunk for index, chunk in chunks if index not in ignored_indices)


def find_unsafe_chunk(file: bytes) -> str | None:
    """Return the type of the first unknown chunk that is marked unsafe to copy, or None."""
    known_types = (*PIXEL_CHUNKS, *COLOR_CHUNKS, *_COPYABLE_CHUNKS)
    for chunk_type, _ in iter_png_chunks(file):
        if chunk_type.isalpha() and chunk_type[3:].isupper() and chunk_type not in known_types:
            return chunk_type.decode()
    return None


def has_valid_checksums(file: bytes) -> bool:
    """Return True if every complete IDAT and fdAT chunk matches its CRC."""
    return all(
        _compute_crc(chunk_type, body) == crc
        for chunk_type, body, crc in _iter_stored_crcs(file)
        if chunk_type in (b"IDAT", b"fdAT") and len(crc) == 4
    )


def iter_riff_chunks(file: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's type and body, up to the length in the header or the end of `file`."""
    (riff_length,) = struct.unpack_from("<I", file, 4)
    end = min(8 + riff_length, len(file))
    offset = 12
    while offset + 8 <= end:
        chunk_type, length = struct.unpack_from("<4sI", file, offset)
        yield chunk_type, file[offset + 8 : offset + 8 + length]
        offset += 8 + length + length % 2


def build_riff_chunk(chunk_type: bytes, body: bytes) -> bytes:
    return chunk_type + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)
