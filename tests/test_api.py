import io
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from images import (
    encode_animation,
    encode_image,
    find_distinct_colors,
    make_few_color_image,
    make_icon,
    make_photo,
    make_solid_image,
    open_image,
    to_rgba,
    write_image,
)
from PIL import Image

import quantize as package
from quantize import OptionError, OutputError, QuantizeError, compare, extract_palette, quantize


def test_all_source_types_give_identical_bytes(working_directory):
    path = write_image(working_directory / "a.png", make_photo())
    data = path.read_bytes()
    with open(path, "rb") as file:
        sources = [
            path,
            "a.png",
            data,
            bytearray(data),
            file,
            io.BytesIO(data),
            Image.open(path),
            make_photo(),
        ]
        assert len({quantize(source).to_bytes() for source in sources}) == 1


def test_result_attributes_and_conversions_are_consistent():
    result = quantize(make_photo(), 8)
    assert (result.indices.shape, result.indices.dtype) == ((100, 150), np.uint8)
    assert (result.palette.colors[result.indices] == result.to_array()).all()
    assert result.to_pil().mode == "P"
    assert (np.asarray(result.to_pil()) == result.indices).all()
    assert (np.asarray(open_image(result.to_bytes())) == result.indices).all()
    assert (to_rgba(result._repr_png_()) == to_rgba(result.to_array())).all()
    assert result.palette.shares.sum() == pytest.approx(1)
    assert repr(result) == "<Quantized 150x100, 8 colors>"
    assert len(quantize(make_photo()).palette) == 16


@pytest.mark.parametrize("options", [{}, {"dither": True}, {"background": "red"}], ids=str)
def test_input_images_are_neither_mutated_nor_aliased(options):
    array = make_icon().copy()
    image = Image.fromarray(array.copy())
    array_result = quantize(array, **options)
    image_result = quantize(image, **options)
    assert (array == make_icon()).all()
    assert (np.asarray(image) == make_icon()).all()
    array[:] = 0
    assert array_result.stats.psnr == image_result.stats.psnr


@pytest.mark.skipif(os.name == "nt", reason="symlinks require a privilege on Windows")
def test_save_overwrites_source_only_with_in_place(working_directory):
    original_bytes = write_image(working_directory / "a.png", make_photo()).read_bytes()
    (working_directory / "link.png").symlink_to("a.png")
    for source in ("a.png", Image.open("a.png")):
        for name in ("a.png", "link.png"):
            with pytest.raises(OutputError, match="in_place"):
                quantize(source).save(name)
    assert Path("a.png").read_bytes() == original_bytes
    quantize("a.png").save("a.png", in_place=True)
    assert open_image("a.png").mode == "P"


def test_save_accepts_file_object():
    file = io.BytesIO()
    quantize(make_photo()).save(file, "gif")
    assert open_image(file.getvalue()).format == "GIF"


@pytest.mark.parametrize(
    "options",
    [
        {"colors": 0},
        {"colors": 257},
        {"colors": 2.5},
        {"colors": True},
        {"colours": 4},
        {"sample": 0},
        {"sample": "some"},
        {"init": "best"},
        {"space": "lab"},
        {"quality": 101},
        {"quality": float("nan")},
        {"max_size": "big"},
        {"resize": "wide"},
        {"bits": "56"},
        {"background": "#0008"},
        {"keep": "notacolor"},
        {"palette": []},
        {"dither_strength": 2},
    ],
    ids=str,
)
def test_invalid_option_error_names_option(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        quantize(make_photo(), **options)


def test_errors_subclass_quantize_error_and_are_picklable():
    error_names = [name for name in package.__all__ if name.endswith("Error")]
    assert error_names
    for name in error_names:
        error = pickle.loads(pickle.dumps(getattr(package, name)("message")))
        assert isinstance(error, QuantizeError)
        assert str(error) == "message"


def test_concurrent_calls_match_sequential_calls():
    calls = [
        (encode_image(make_photo(200 + 9 * index, 150)), options)
        for index in range(4)
        for options in ({}, {"dither": True}, {"dither_method": "blue-noise"}, {"quality": 40})
    ]

    def run_quantize(call):
        return quantize(call[0], **call[1]).to_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_quantize, calls)) == list(map(run_quantize, calls))


def test_import_and_quantize_leave_global_state_unchanged():
    script = """
import gc, os, random, signal, sys, threading, warnings
import numpy as np
from PIL import Image, ImageFile
def get_global_state():
    return (dict(os.environ), list(warnings.filters), np.geterr(), random.getstate(),
        np.random.get_state()[1].tolist(), gc.isenabled(), Image.MAX_IMAGE_PIXELS,
        ImageFile.LOAD_TRUNCATED_IMAGES, signal.getsignal(signal.SIGINT),
        signal.getsignal(signal.SIGTERM), threading.active_count())
before = get_global_state()
from quantize import *
quantize(np.arange(3000).reshape(50, 60) / 3000, dither=True).stats
assert get_global_state() == before
print(sorted({"click", "tqdm", "imageio", "quantize.views"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_result_is_picklable():
    result = quantize(encode_image(make_photo()), dither=True)
    unpickled = pickle.loads(pickle.dumps(result))
    assert (unpickled.to_bytes(), unpickled.stats.psnr) == (result.to_bytes(), result.stats.psnr)


def test_option_errors_use_api_keyword_names():
    with pytest.raises(OptionError, match="`dither=False` and `dither_method`"):
        quantize(make_photo(), dither=False, dither_method="bayer")
    with pytest.raises(OptionError, match="`extract_palette` and `dither`"):
        extract_palette(make_photo(), dither=True)
    with pytest.raises(OptionError, match="`sizes` takes"):
        compare(make_photo(), [])


def test_compare_rejects_colors_option():
    with pytest.raises(OptionError, match="`sizes`"):
        compare(make_photo(), colors=99)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_edit_to_current_frame_of_pillow_animation_is_used(format):
    image = open_image(
        encode_animation([make_solid_image((200, 0, 0)), make_solid_image((0, 200, 0))], format)
    )
    image.paste(
        Image.new(image.mode, (32, 32), (0, 0, 0)) if image.mode != "P" else 1, (0, 0, 32, 32)
    )
    frames = quantize(image, format="png").to_array()
    assert frames[:, 9, 9].tolist() == [[0, 0, 0], [0, 200, 0]]


@pytest.mark.parametrize("channels", [3, 4])
def test_2d_array_with_3_or_4_columns_is_color_list(channels):
    rows = make_few_color_image(5, channels=channels).reshape(-1, channels)
    assert set(extract_palette(rows)) == find_distinct_colors(rows[:, :3])
    assert np.array_equal(quantize(rows).to_array(), rows)
    assert quantize(rows[..., None]).indices.shape == rows.shape


@pytest.mark.parametrize("options", [{}, {"quality": 50}, {"format": "gif"}], ids=str)
def test_transparent_keep_color_retains_rgb_in_palette(options):
    data = quantize(make_icon(), keep="#ff00ff00", **options).to_bytes()
    assert open_image(data).getpalette()[:3] == [255, 0, 255]
