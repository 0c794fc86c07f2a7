"""Damaged input raises InputError, and a bug in the reader is not reported as damaged input."""

import gzip
import io
import struct
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pillow_heif
import pytest
import tifffile
from images import build_png_chunk, build_raw_png, encode_animation, encode_image, make_noise
from PIL import Image, ImageFile

from quantize import InputError, extract_palette, quantize, quantize_files
from quantize.formats.metadata import strip_metadata
from quantize.formats.reading import decode

pytestmark = pytest.mark.filterwarnings("ignore")

MAX_PIXELS = 100_000
FRAMES = [make_noise(16, 16, seed=seed) // 128 * 255 for seed in range(3)]


def encode_float_tiff():
    file = io.BytesIO()
    tifffile.imwrite(file, FRAMES[0] / 255, photometric="rgb")
    return file.getvalue()


def encode_heic():
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(FRAMES[0])).save(file)
    return file.getvalue()


def encode_video(container_format, codec):
    file = io.BytesIO()
    with av.open(file, "w", container_format) as container:
        stream = container.add_stream(codec, rate=25, width=16, height=16, pix_fmt="yuv420p")
        for pixels in FRAMES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


ENCODERS = {
    "still.png": lambda: encode_image(FRAMES[0]),
    "animated.png": lambda: encode_animation(FRAMES),
    "still.jpg": lambda: encode_image(FRAMES[0], "JPEG"),
    "animated.gif": lambda: encode_animation(FRAMES, "GIF"),
    "animated.webp": lambda: encode_animation(FRAMES, "WEBP"),
    "animated.avif": lambda: encode_animation(FRAMES, "AVIF"),
    "still.heic": encode_heic,
    "still.tif": lambda: encode_image(FRAMES[0], "TIFF", dpi=(72, 72)),
    "float.tif": encode_float_tiff,
    "still.bmp": lambda: encode_image(Image.fromarray(FRAMES[0]).quantize(8), "BMP"),
    "still.ppm": lambda: encode_image(FRAMES[0], "PPM"),
    "video.mp4": lambda: encode_video("mp4", "libx264"),
    "video.webm": lambda: encode_video("webm", "libvpx-vp9"),
}


def iter_damaged_files(data, count, seed=0):
    """Yield `count` truncated copies of `data`, and `count` copies with one byte replaced."""
    generator = np.random.default_rng(seed)
    for length in np.geomspace(6, len(data) - 1, count).astype(int):
        yield data[:length]
        corrupted = bytearray(data)
        corrupted[generator.integers(length)] = generator.integers(256)
        yield bytes(corrupted)


@pytest.mark.parametrize("name", ENCODERS)
def test_damaged_file_decodes_or_raises_input_error(name):
    for data in iter_damaged_files(ENCODERS[name](), 12):
        Path(name).write_bytes(data)
        try:
            quantize(name, max_pixels=MAX_PIXELS).to_bytes()
        except InputError as error:
            assert str(error).startswith(f"{name}: ")
            assert "\n" not in str(error)
        with suppress(InputError):
            extract_palette(name, max_pixels=MAX_PIXELS)
        with suppress(InputError):
            strip_metadata(data)


@pytest.mark.parametrize("option", ["in_place", "skip_if_larger"])
@pytest.mark.parametrize("name", ["still.png", "animated.gif", "animated.webp", "still.tif"])
def test_batch_reports_no_unexpected_error(name, option):
    for index, data in enumerate(iter_damaged_files(ENCODERS[name](), 6)):
        path = Path(f"{index}-{name}")
        path.write_bytes(data)
        outcomes = quantize_files([path], max_pixels=MAX_PIXELS, **{option: True})
        assert "unexpected error" not in repr(list(outcomes))


@pytest.mark.parametrize("name", ["still.tif", "float.tif"])
@pytest.mark.parametrize(
    "field_type", [1, 2, 5, 7, 11], ids=["byte", "text", "rational", "raw", "float"]
)
def test_tiff_tag_of_wrong_type_decodes_or_raises_input_error(name, field_type):
    data = ENCODERS[name]()
    (directory_offset,) = struct.unpack_from("<I", data, 4)
    (entry_count,) = struct.unpack_from("<H", data, directory_offset)
    for entry_index in range(entry_count):
        corrupted = bytearray(data)
        corrupted[directory_offset + 2 + 12 * entry_index + 2] = field_type
        with suppress(InputError):
            quantize(corrupted, max_pixels=MAX_PIXELS)


@pytest.mark.parametrize(
    "data",
    [
        b"GIF89a\1\0",
        b"GIF89a\1\0\1\0\0\0\0,\0\0",
        b"GIF89a\1\0\1\0\0\0\0!\xfe\x05ab",
        b"\x89PNG\r\n\x1a\n",
        build_raw_png(1, 8, 0, [b"\0"], build_png_chunk(b"cICP", b"\1")),
        b"II*\0\0\0\0\0",
    ],
    ids=["gif-screen", "gif-descriptor", "gif-sub-block", "png-empty", "png-cicp", "tiff-empty"],
)
def test_parser_reports_truncation(data):
    with pytest.raises(InputError, match="damaged or truncated"):
        quantize(data)


@pytest.mark.parametrize("error_type", [IndexError, KeyError, TypeError, ValueError])
@pytest.mark.parametrize("name", ["still.png", "animated.gif", "animated.webp", "float.tif"])
def test_bug_in_reader_propagates(name, error_type, monkeypatch):
    def raise_error(*_):
        raise error_type("bug")

    monkeypatch.setattr(decode, "_pack_band", raise_error)
    with pytest.raises(error_type) as raised:
        quantize(ENCODERS[name]())
    assert raised.type is error_type


def test_decoder_exception_becomes_one_line_with_name_and_cause(monkeypatch):
    def raise_error(_):
        raise IndexError("bad\ntile")

    Path("a.jpg").write_bytes(ENCODERS["still.jpg"]())
    monkeypatch.setattr(ImageFile.ImageFile, "load", raise_error)
    with pytest.raises(InputError, match=r"^a\.jpg: .*\(bad tile\)$"):
        quantize("a.jpg")


def test_unreadable_source_raises_input_error():
    data = ENCODERS["still.png"]()
    closed_file = io.BytesIO(data)
    closed_file.close()
    closed_image = Image.open(io.BytesIO(data))
    closed_image.close()
    truncated_stream = gzip.open(io.BytesIO(gzip.compress(data)[:60]))  # noqa: SIM115
    for source in (closed_file, closed_image, truncated_stream, "a\0.png"):
        with pytest.raises(InputError):
            quantize(source)
