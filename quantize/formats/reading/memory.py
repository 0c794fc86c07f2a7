"""Reading numpy arrays and Pillow images. They belong to the caller and must not be modified."""

from __future__ import annotations

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from quantize.color.pixels import Pixels
from quantize.errors import InputError
from quantize.formats.pillow_internals import get_image_file, is_unloaded
from quantize.formats.reading.arrays import has_hidden_colors, pack_array
from quantize.formats.reading.containers import parse_file_info, read_still
from quantize.formats.reading.decode import decode_image, translate_decoder_errors
from quantize.formats.reading.input_formats import open_image
from quantize.formats.writing.pillow import encode_with_pillow
from quantize.model.raster import Frame, Raster, build_raster, check_pixel_count


def read_memory_image(source: NDArray[Any] | Image.Image, max_pixels: int) -> Raster:
    """Return `source` as a still raster. An (n, 3) or (n, 4) array becomes one row of colors."""
    if isinstance(source, np.ndarray):
        is_color_rows = source.ndim == 2 and source.shape[1] in (3, 4)
        source = source[None] if is_color_rows else source
        height, width = (*source.shape, 1, 1)[:2]
        check_pixel_count(width, height, 1, max_pixels)
        return build_raster([Frame(pack_array(source))]).with_source(
            is_converted=source.dtype.kind == "f" or (source.itemsize > 1 and source.max() > 255),
            has_hidden_colors=partial(bool, has_hidden_colors(source)),
            is_color_rows=is_color_rows,
        )
    if not source.width * source.height:
        raise InputError(f"the image is empty: {source.width}x{source.height}")
    check_pixel_count(*source.size, 1, max_pixels)
    return read_still(source)


def read_backing_file(image: Image.Image) -> bytes | None:
    """Return a file with all frames of `image`, or None unless it is multi-frame and at frame 0."""
    is_gif = image.format == "GIF"
    with translate_decoder_errors():
        if image.tell() or image.format == "MPO":
            return None
        # On a GIF, n_frames would decode the current frame again and discard the caller's edits.
        if not is_gif and getattr(image, "n_frames", 1) == 1:
            return None
    file = get_image_file(image)
    if file is not None and not file.closed:
        position = file.tell()
        file.seek(0)
        data = file.read()
        file.seek(position)
    elif filename := getattr(image, "filename", None):
        data = Path(filename).read_bytes()
    else:
        return None if is_gif else _encode_as_apng(image)
    if is_gif and parse_file_info(io.BytesIO(data)).frame_count == 1:
        return None
    return data


def _encode_as_apng(image: Image.Image) -> bytes:
    """Encode all frames of `image`. Pillow releases a WebP's file once it has loaded a frame."""
    with translate_decoder_errors():
        frames = [image.copy()]
        for frame_index in range(1, getattr(image, "n_frames", 1)):
            image.seek(frame_index)
            frames.append(image.copy())
        image.seek(0)
        image.paste(frames[0])  # Seeking discarded the caller's edits.
    if any("duration" not in frame.info for frame in frames):
        raise InputError("the Pillow image has several pages, but its file is closed")
    return encode_with_pillow(
        frames[0],
        "Png",
        save_all=True,
        append_images=frames[1:],
        duration=[frame.info["duration"] for frame in frames],
        loop=frames[0].info.get("loop", 0),
        compress_level=0,
    )


def get_edited_frame(image: Image.Image, file: bytes) -> Pixels | None:
    """Return the pixels of `image` if they differ from the first frame of `file`, else None."""
    if is_unloaded(image):
        return None
    stored_image = open_image(io.BytesIO(file))
    with translate_decoder_errors():
        current_image = image.copy()
    current_image.info = {**stored_image.info, **image.info}
    pixels = decode_image(current_image).pixels
    return None if np.array_equal(pixels, decode_image(stored_image).pixels) else pixels
