"""The source types that the API accepts, and the errors and limits common to all of them."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from quantize.color.pixels import Pixels
from quantize.engine.prepare import cache_frames
from quantize.errors import InputError, Message
from quantize.formats.reading.containers import FileInfo, parse_file_info
from quantize.formats.reading.decode import DAMAGED_FILE_MESSAGE, translate_decoder_errors
from quantize.formats.reading.input_formats import SIGNATURE_BYTES, detect_format
from quantize.formats.reading.memory import get_edited_frame, read_backing_file, read_memory_image
from quantize.model.options import MAX_PIXELS
from quantize.model.raster import Frame, Raster, check_pixel_count


class SupportsArray(Protocol):
    def __array__(self) -> NDArray[Any]: ...


StrPath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = (
    StrPath | bytes | bytearray | memoryview | IO[bytes] | Image.Image | SupportsArray
)

_MAX_STREAM_BYTES = 2 << 30
_STREAM_READ_BYTES = 1 << 20


def read_raster(
    source: Source,
    max_pixels: int = MAX_PIXELS,
    frame: int | None = None,
    min_size: tuple[int, int] | None = None,
) -> Raster:
    """Return `source` as a raster. A still image is decoded now, an animation on iteration.

    `frame` selects one frame or page by its zero-based index. If `min_size` (width, height) is
    given, a JPEG may be decoded at a reduced scale that is at least that size.
    """
    source = convert_array_like(source)
    name = get_source_name(source)
    with wrap_input_errors(name):
        edited_pixels = None
        if isinstance(source, Image.Image) and (backing_file := read_backing_file(source)):
            edited_pixels = get_edited_frame(source, backing_file)
            source = backing_file
        if isinstance(source, np.ndarray | Image.Image):
            _check_frame_index(frame, 1)
            return read_memory_image(source, max_pixels)
        with open_source(source) as file:
            file_size = file.seek(0, os.SEEK_END)
            contents = parse_file_info(file, frame, min_size)
            raster = _load_raster(contents, max_pixels, frame)
        if edited_pixels is not None and edited_pixels.shape != (raster.height, raster.width):
            raise InputError(
                "only the first frame of the Pillow image was resized; "
                "pass image.copy() to read that frame alone"
            )

    def iter_frames() -> Iterator[Frame]:
        with wrap_input_errors(name):
            for frame_index, decoded_frame in enumerate(raster.iter_frames(), frame or 0):
                if frame_index == 0 and edited_pixels is not None:
                    decoded_frame = decoded_frame._replace(pixels=edited_pixels)
                yield decoded_frame

    if decode_scaled_frames := raster.iter_scaled_frames:

        def iter_scaled_frames(indices: Sequence[int], size: tuple[int, int]) -> Iterator[Pixels]:
            with wrap_input_errors(name):
                yield from decode_scaled_frames(indices, size)

        raster = raster._replace(iter_scaled_frames=iter_scaled_frames)
    return raster._replace(iter_frames=iter_frames).with_source(
        is_video=contents.format.is_video,
        default_format=contents.format.default_format,
        file_size=file_size,
    )


def read_file_info(path: StrPath) -> FileInfo:
    """Parse the headers of the file at `path`. The file is then closed, so do not load a page."""
    with wrap_input_errors(os.fspath(path)), _open_path(path) as file:
        return parse_file_info(file)


def convert_array_like(source: Any) -> Any:
    """Return an object with `__array__`, such as a tensor, as a numpy array; any other as it is."""
    is_array_like = hasattr(source, "__array__") and not isinstance(source, Image.Image)
    return np.asarray(source) if is_array_like else source


def get_source_name(source: Source) -> str | None:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    name = name or getattr(source, "filename", None)
    return os.fspath(name) if name and isinstance(name, str | os.PathLike) else None


def is_rereadable(source: Source) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.path.isfile(source)
    return isinstance(source, bytes)


@contextmanager
def wrap_input_errors(name: str | None) -> Iterator[None]:
    """Raise the errors that an input can cause as an InputError prefixed with the file `name`.

    Our parsers report bad data with InputError, EOFError or struct.error, and calls into
    third-party decoders use `translate_decoder_errors`. Any other exception is a bug in this
    package and propagates unchanged.
    """
    prefix = f"{name}: " if name else ""
    try:
        yield
    except InputError as error:
        raise InputError(Message("{}{}", prefix, error)) from error.__cause__
    except Image.DecompressionBombError as error:
        advice = "to allow it, raise PIL.Image.MAX_IMAGE_PIXELS or set it to None"
        raise InputError(f"{prefix}the image exceeds Pillow's pixel limit; {advice}") from error
    except MemoryError as error:
        raise InputError(f"{prefix}not enough memory to read the file") from error
    except (EOFError, struct.error) as error:
        raise InputError(prefix + DAMAGED_FILE_MESSAGE) from error
    except OSError as error:
        raise InputError(f"{prefix}cannot be read: {error.strerror or error}") from error


@contextmanager
def open_source(source: Source) -> Iterator[IO[bytes]]:
    """Open `source` as a seekable binary file in which the image starts at offset 0."""
    if isinstance(source, str | os.PathLike):
        with _open_path(source) as file:
            yield file if file.seekable() else io.BytesIO(read_stream(file))
        return
    if isinstance(source, io.TextIOBase):
        raise InputError("the file must be opened in binary mode")
    data = read_stream(source) if hasattr(source, "read") else source
    if not isinstance(data, bytes | bytearray | memoryview):
        expected = "a path, bytes, an open file, a Pillow image or an array"
        raise InputError(f"expected {expected}; got {type(source).__name__}")
    yield io.BytesIO(data)


def _open_path(path: StrPath) -> IO[bytes]:
    try:
        return open(path, "rb")
    except ValueError as error:  # The path has a null byte or cannot be encoded.
        raise InputError(f"cannot be read: {error}") from error


def read_bytes(source: Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()


def read_stream(stream: Any) -> Any:
    """Read `stream` to its end. Raise InputError early if it has no image signature."""

    def read_bytes(count: int) -> Any:
        with translate_decoder_errors():  # The stream may be a decompressor, such as GzipFile.
            return stream.read(count)

    signature = read_bytes(SIGNATURE_BYTES)
    if not isinstance(signature, bytes):
        return signature
    data = bytearray(signature)
    while len(data) < SIGNATURE_BYTES and (block := read_bytes(SIGNATURE_BYTES)):
        data += block
    detect_format(io.BytesIO(data))
    while block := read_bytes(_STREAM_READ_BYTES):
        data += block
        if len(data) > _MAX_STREAM_BYTES:
            raise InputError(f"a stream may have at most {_MAX_STREAM_BYTES >> 30} GiB")
    return bytes(data)


def _load_raster(contents: FileInfo, max_pixels: int, frame: int | None) -> Raster:
    # A video's total is checked later, when its output size and frame selection are known.
    checked_frame_count = 1 if contents.format.is_video else contents.frame_count
    check_pixel_count(contents.width, contents.height, checked_frame_count, max_pixels)
    if not contents.width * contents.height:
        raise InputError("the image is empty")
    image_count = contents.page_count * contents.frame_count
    _check_frame_index(frame, image_count)
    if contents.page_count > 1 and frame is None and contents.main_page_index is None:
        raise InputError(
            Message(
                "the file has {} pages or channels; select one with `frame`, counting from 0",
                contents.page_count,
            )
        )
    page_index = (contents.main_page_index or 0) if frame is None else frame
    raster = contents.load_page(page_index)
    if contents.frame_count > 1 and frame is None:
        return raster
    frame_index = (frame or 0) if contents.frame_count > 1 else 0
    index_raster = raster.source.index_raster
    return cache_frames(_select_frame(raster, frame_index)).with_source(
        is_altered=frame is not None and image_count > 1,
        index_raster=index_raster and _select_frame(index_raster, frame_index),
    )


def _select_frame(raster: Raster, frame_index: int) -> Raster:
    return raster._replace(
        frame_count=1,
        iter_frames=lambda: iter([next(islice(raster.iter_frames(), frame_index, None))]),
        durations=(),
        iter_scaled_frames=None,
    )


def _check_frame_index(frame: int | None, frame_count: int) -> None:
    if frame is not None and frame >= frame_count:
        raise InputError(Message("`frame` is {}, but the last is {}", frame, frame_count - 1))
