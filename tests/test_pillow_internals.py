"""Contract tests for the private Pillow APIs in use. A failure means that Pillow has changed."""

import io

import numpy as np
import pytest
from images import build_raw_png, encode_animation, encode_image, make_noise, make_photo, open_image
from PIL import Image

from quantize.formats.pillow_internals import (
    encode_gif_lzw,
    get_image_file,
    get_png_raw_mode,
    is_unloaded,
    open_with_plugin,
    read_png_low_bytes,
    unfilter_png_rows,
)


def test_jpeg_plugin_opens_mpo_as_single_frame():
    data = encode_animation([make_photo(), make_noise(150, 100)], "MPO")
    image = open_with_plugin(io.BytesIO(data), "Jpeg")
    assert (image.format, getattr(image, "n_frames", 1), image.size) == ("JPEG", 1, (150, 100))


def test_png_plugin_ignores_max_image_pixels(monkeypatch):
    pixels = make_photo()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert np.array_equal(open_with_plugin(io.BytesIO(encode_image(pixels)), "Png"), pixels)


@pytest.mark.parametrize(
    ("depth", "color_type", "row", "mode"),
    [(2, 0, b"\0", "L;2"), (4, 0, b"\0", "L;4"), (16, 2, bytes(6), "RGB;16B")],
)
def test_get_png_raw_mode_reflects_bit_depth(depth, color_type, row, mode):
    assert get_png_raw_mode(open_image(build_raw_png(1, depth, color_type, [row]))) == mode


def test_read_png_low_bytes_decodes_16_bit_png():
    image = open_image(build_raw_png(1, 16, 2, [bytes([1, 2, 3, 4, 5, 6])]))
    assert read_png_low_bytes(image).getpixel((0, 0)) == (2, 4, 6)
    assert image.getpixel((0, 0)) == (1, 3, 5)


def test_unfilter_png_rows_reverses_sub_and_up_filters():
    sub_filter, up_filter = 1, 2
    rows = bytes([sub_filter, 10, 20, 30, 1, 1, 1, up_filter, 5, 5, 5, 7, 7, 7])
    expected = [[[10, 20, 30], [11, 21, 31]], [[15, 25, 35], [18, 28, 38]]]
    assert np.asarray(unfilter_png_rows("RGB", (2, 2), rows)).tolist() == expected


def test_encode_gif_lzw_uses_given_code_size():
    # LSB first: the clear code (4) and indices 1, 2, 3 in 3 bits each, then the end code (5) in 4.
    codes = 4 | 1 << 3 | 2 << 6 | 3 << 9 | 5 << 12
    assert encode_gif_lzw(np.array([[1, 2, 3]], np.uint8), 2) == b"\2" + codes.to_bytes(2, "little")


@pytest.mark.parametrize("format", ["GIF", "PNG"])
def test_get_image_file_returns_file_of_loaded_animation(format):
    data = encode_animation([make_photo(), make_noise(150, 100)], format)
    image = open_image(data)
    image.load()
    assert get_image_file(image).getvalue() == data


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_is_unloaded_is_false_after_pixel_access(format):
    image = open_image(encode_animation([make_photo(), make_noise(150, 100)], format))
    assert is_unloaded(image)
    image.putpixel((0, 0), 0)
    assert not is_unloaded(image)
