"""Splitting a GIF into its blocks and subframes."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import partial

from quantize.formats.reading.canvas import (
    DISPOSE_BACKGROUND,
    DISPOSE_NONE,
    DISPOSE_PREVIOUS,
    Animation,
    Subframe,
    build_missing_subframe,
)
from quantize.formats.reading.decode import build_damaged_file_error
from quantize.model.raster import check_frame_count

_EXTENSION_INTRODUCER = 0x21
_IMAGE_SEPARATOR = 0x2C
_TRAILER = 0x3B
_GRAPHIC_CONTROL_LABEL = 0xF9
_COMMENT_LABEL = 0xFE
_APPLICATION_LABEL = 0xFF
_DISPOSAL_METHODS = {2: DISPOSE_BACKGROUND, 3: DISPOSE_PREVIOUS, 4: DISPOSE_PREVIOUS}
_LOOP_EXTENSION_PREFIXES = (b"\x0bNETSCAPE2.0\x03\x01", b"\x0bANIMEXTS1.0\x03\x01")
_ICC_EXTENSION_PREFIX = b"\x0bICCRGBG1012"
_XMP_EXTENSION_PREFIX = b"\x0bXMP DataXMP"
# A graphic control extension is (flags, delay in centiseconds, transparent index).
_DEFAULT_CONTROL = (0, 0, 0)


def parse_gif(data: bytes) -> Animation:
    """Return the subframes of `data`. Raise EOFError or struct.error if none is whole."""
    canvas_width, canvas_height = struct.unpack_from("<HH", data, 6)
    screen_fields = data[10 : get_screen_end(data)]
    subframes: list[Subframe] = []
    play_count = 1
    control = _DEFAULT_CONTROL
    is_truncated = False

    def iter_whole_blocks() -> Iterator[memoryview]:
        nonlocal is_truncated
        try:
            yield from iter_blocks(data)
        except (EOFError, struct.error):
            is_truncated = True

    for block in iter_whole_blocks():
        if block[0] == _IMAGE_SEPARATOR:
            left, top, width, height = struct.unpack_from("<HHHH", block, 1)
            if not subframes:  # Browsers grow the canvas for the first frame, and clip the others.
                canvas_width = max(canvas_width, left + width)
                canvas_height = max(canvas_height, top + height)
            flags, delay, _ = control
            disposal = _DISPOSAL_METHODS.get(flags >> 2 & 7, DISPOSE_NONE)
            build_file = partial(_build_still_gif, screen_fields, control, block[5:])
            subframes.append(
                Subframe(
                    build_file, left, top, width * height, 10 * delay, disposal, is_blended=True
                )
            )
            check_frame_count(len(subframes))
            control = _DEFAULT_CONTROL
        elif block[1] == _GRAPHIC_CONTROL_LABEL:
            control = struct.unpack_from("<BHB", block, 3)
        elif _is_loop_extension(block):
            (repeat_count,) = struct.unpack_from("<H", block, 16)
            play_count = repeat_count + 1 if repeat_count else 0
    # A missing trailer is accepted, but a file that ends after a control block has lost a frame.
    if is_truncated or (control != _DEFAULT_CONTROL and not data.endswith(b";")):
        if not subframes:
            raise EOFError
        subframes.append(build_missing_subframe(len(subframes), subframes[-1].duration))
    if not subframes:
        raise build_damaged_file_error("the GIF has no frames")
    return Animation(canvas_width, canvas_height, play_count, subframes)


def get_screen_end(data: bytes) -> int:
    """Return the offset after the logical screen descriptor and the global color table."""
    return 13 + _read_table_length(data, 10)


def iter_blocks(data: bytes) -> Iterator[memoryview]:
    """Yield each extension and each image, including its introducer and its sub-blocks."""
    view = memoryview(data)
    offset = get_screen_end(data)
    while offset < len(data) and data[offset] != _TRAILER:
        if data[offset] == _EXTENSION_INTRODUCER:
            end = _skip_sub_blocks(data, offset + 2)
        elif data[offset] == _IMAGE_SEPARATOR:
            start = offset + 11 + _read_table_length(data, offset + 9)
            end = _skip_sub_blocks(data, start, needs_terminator=False)  # Decoding checks the rest.
        else:
            offset += 1  # Some encoders write padding between blocks.
            continue
        yield view[offset:end]
        offset = end


def is_metadata_block(block: memoryview) -> bool:
    """Return True if `block` does not affect how the GIF is displayed."""
    return not (
        block[0] == _IMAGE_SEPARATOR
        or block[1] == _GRAPHIC_CONTROL_LABEL
        or bytes(block[2:14]) == _ICC_EXTENSION_PREFIX
        or _is_loop_extension(block)
    )


def is_preserved_extension(block: memoryview) -> bool:
    """Return True if `block` stays valid with new frames, and is not camera metadata."""
    return (
        block[0] == _EXTENSION_INTRODUCER
        and block[1] in (_COMMENT_LABEL, _APPLICATION_LABEL)
        and bytes(block[2:14]) != _XMP_EXTENSION_PREFIX
        and not _is_loop_extension(block)
    )


def _is_loop_extension(block: memoryview) -> bool:
    return block[1] == _APPLICATION_LABEL and bytes(block[2:16]) in _LOOP_EXTENSION_PREFIXES


def _read_table_length(data: bytes, flags_offset: int) -> int:
    """Return the length in bytes of the color table that the flags at `flags_offset` declare."""
    flags: int = struct.unpack_from("B", data, flags_offset)[0]
    return 6 << (flags & 7) if flags & 0x80 else 0


def _skip_sub_blocks(data: bytes, offset: int, needs_terminator: bool = True) -> int:
    """Return the offset after the terminator of the sub-blocks that start at `offset`."""
    data_length = len(data)
    while offset < data_length:
        if not (block_length := data[offset]):
            return offset + 1
        offset += block_length + 1
        if offset == data_length and not needs_terminator:
            return offset
    raise EOFError


def _build_still_gif(screen_fields: bytes, control: tuple[int, ...], image: memoryview) -> bytes:
    """Return a single-frame GIF of the size of `image`.

    `screen_fields` runs from the screen descriptor's flags to the end of the global color table.
    `image` starts at the image descriptor's width field.
    """
    flags, _, transparent_index = control
    control_block = struct.pack("<3sBHBB", b"!\xf9\x04", flags & 1, 0, transparent_index, 0)
    return b"".join(
        [b"GIF89a", image[:4], screen_fields, control_block, b",\0\0\0\0", image, b"\0;"]
    )
