import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from images import (
    SAMPLES,
    build_png_chunk,
    encode_image,
    find_distinct_colors,
    make_few_color_image,
    make_icon,
    make_noise,
    make_photo,
    make_screenshot,
    open_image,
    parse_png_chunks,
    read_timeline,
    to_rgba,
)

from quantize import OptionError, OutputError, Palette, quantize
from quantize.formats.writing import scanlines
from quantize.model.effort import EFFORTS

FORMATS = ["png", "gif", "webp", "bmp", "tiff"]


@pytest.mark.parametrize("format", [*FORMATS, "bmp24"])
@pytest.mark.parametrize("colors", [1, 2, 3, 5, 16, 17, 256])
def test_every_format_encodes_identical_pixels(format, colors):
    assert EFFORTS
    for effort in EFFORTS:
        result = quantize(make_photo(37, 23), colors, effort=effort)
        assert (to_rgba(result.to_bytes(format)) == to_rgba(result.to_array())).all()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("options", [{"colors": 64, "dither": True}, {"palette": "pico8"}], ids=str)
def test_save_writes_result_pixels_in_suffix_format(format, options):
    result = quantize(make_photo(), **options)
    result.save(f"out.{format}")
    assert open_image(f"out.{format}").format == format.upper()
    assert (to_rgba(f"out.{format}") == to_rgba(result.to_array())).all()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("options", [{"colors": 32, "dither": True}, {"palette": "pico8"}], ids=str)
def test_format_does_not_affect_pixels_with_dither_or_fixed_palette(format, options):
    output = quantize(make_photo(), format=format, **options).to_bytes()
    assert (to_rgba(output) == to_rgba(quantize(make_photo(), **options).to_array())).all()


@pytest.mark.parametrize("format", ["png", "webp", "tiff"])
def test_partial_alpha_is_written(format):
    result = quantize(make_icon(), 32)
    assert (to_rgba(result.to_bytes(format)) == to_rgba(result.to_array())).all()
    assert (to_rgba(result.to_pil()) == to_rgba(result.to_array())).all()


def test_gif_palette_is_fitted_with_binary_alpha():
    output = to_rgba(quantize(make_icon(), 16).to_bytes("gif"))
    assert (output[..., 3] == 255 * (make_icon()[..., 3] >= 128)).all()
    assert len(find_distinct_colors(output)) == 16


@pytest.mark.parametrize(("colors", "depth"), [(1, 1), (2, 1), (3, 2), (4, 2), (16, 4), (17, 8)])
def test_png_uses_minimum_bit_depth(colors, depth):
    png = quantize(make_few_color_image(colors), 256).to_bytes()
    assert parse_png_chunks(png)[b"IHDR"][8:10] == bytes([depth, 3])


@pytest.mark.parametrize("options", [{}, {"dither": True}], ids=str)
def test_png_trns_chunk_omits_opaque_entries(options):
    assert b"\xff" not in parse_png_chunks(quantize(make_icon(), 32, **options).to_bytes())[b"tRNS"]


@pytest.mark.skipif(not shutil.which("pngcheck"), reason="pngcheck is not installed")
@pytest.mark.parametrize("options", [{"colors": 2}, {"colors": 256}, {"quality": 70}], ids=str)
def test_pngcheck_finds_no_error(options):
    quantize(make_icon(), **options).save("out.png")
    assert subprocess.run(["pngcheck", "-q", "out.png"]).returncode == 0


@pytest.mark.parametrize("size", [(1, 1), (1, 100_000), (100_000, 1)])
@pytest.mark.parametrize("options", [{}, {"dither": True}, {"dither_method": "bayer"}], ids=str)
def test_extreme_aspect_ratios_round_trip(size, options):
    result = quantize(make_noise(*size), **options)
    assert np.array_equal(to_rgba(result.to_bytes()), to_rgba(result.to_array()))
    assert result.indices.shape == size[::-1]


def test_unsupported_format_alpha_or_dimensions_are_rejected():
    with pytest.raises(OptionError, match=r"JPEG.*use png"):
        quantize(make_photo(), format="jpg")
    with pytest.raises(OutputError, match=r"BMP cannot hold transparency.*background"):
        quantize(make_icon(), format="bmp")
    with pytest.raises(OutputError, match="16,383"):
        quantize(make_noise(16_384, 1), format="webp")
    with pytest.raises(OutputError, match="65,535"):
        quantize(make_noise(1, 65_536)).save("tall.gif")


def test_png_within_color_limit_does_not_grow():
    png = quantize(np.tile(make_few_color_image(9), (9, 9, 1)), effort="max").to_bytes()
    result = quantize(png, effort="fast")
    assert len(result.to_bytes()) <= len(png)
    assert result.stats.lossless
    assert np.array_equal(open_image(result.to_bytes()), result.indices)


def read_filter_types(png):
    rows = np.frombuffer(zlib.decompress(parse_png_chunks(png)[b"IDAT"]), np.uint8)
    return set(rows.reshape(open_image(png).height, -1)[:, 0].tolist())


@pytest.mark.parametrize(
    ("filter_name", "expected_types"),
    [("none", {0}), ("up on repeats", {0, 2}), ("up", {2}), ("paeth", {4})],
)
@pytest.mark.parametrize("colors", [2, 4, 16, 256])
def test_every_png_filter_round_trips_at_every_bit_depth(
    filter_name, expected_types, colors, monkeypatch
):
    monkeypatch.setattr(scanlines, "choose_filter", lambda lines, use_all_rows: (filter_name, 3))
    result = quantize(make_photo(1101, 250).repeat(2, axis=0), colors)
    assert read_filter_types(result.to_bytes()) == expected_types
    assert np.array_equal(open_image(result.to_bytes()), result.indices)


@pytest.mark.parametrize(
    ("image", "max_size_ratio"),
    [
        (make_screenshot(1000, 700), 0.9),
        (np.asarray(open_image(SAMPLES / "coffee.jpg").convert("L")), 0.9),
        (np.tile(make_few_color_image(200), (20, 20, 1)), 1),
    ],
    ids=["shadow", "gray photo", "repeats"],
)
def test_filter_selection_is_no_larger_than_unfiltered(image, max_size_ratio, monkeypatch):
    filtered_png = quantize(image, 256).to_bytes()
    monkeypatch.setattr(scanlines, "FILTERS", {"none": scanlines.FILTERS["none"]})
    assert len(filtered_png) <= max_size_ratio * len(quantize(image, 256).to_bytes())


def test_webp_compresses_long_distance_repeats():
    text_line = make_few_color_image(40, 600, 40)
    text_line[np.arange(40) % 8 > 1] = 255
    single_size, repeated_size = (
        len(quantize(np.tile(text_line, (repeat_count, 1, 1)), 64, format="webp").to_bytes())
        for repeat_count in (1, 20)
    )
    assert repeated_size < 1.5 * single_size


def build_optimized_png():
    """Return an indexed PNG that is smaller than re-encoding it with default options would be."""
    return quantize(make_photo(300, 200), quality=60).to_bytes()


@pytest.mark.parametrize("format", ["gif", "webp", "bmp", "tiff"])
@pytest.mark.parametrize(
    "build_source", [build_optimized_png, lambda: encode_image(open_image(build_optimized_png()))]
)
def test_indexed_png_is_saved_in_requested_format(build_source, format):
    quantize(build_source(), 256).save(f"out.{format}")
    assert open_image(f"out.{format}").format == format.upper()
    assert np.array_equal(to_rgba(f"out.{format}"), to_rgba(build_source()))


def test_png_that_satisfies_constraints_is_returned_unchanged():
    png = build_optimized_png()
    source_palette = Palette.load(write_bytes("source.png", png))
    for options in ({"palette": source_palette}, {"bits": 888}, {"keep": source_palette.hex[:2]}):
        assert quantize(png, 256, **options).to_bytes() == png


def test_png_that_violates_constraint_is_reencoded():
    png = build_optimized_png()
    source_colors = Palette.load(write_bytes("source.png", png)).hex
    assert quantize(png, 256, keep=source_colors[5]).palette.hex[0] == source_colors[5]
    assert not (quantize(png, 256, bits=444).to_array() % 17).any()
    assert quantize(png, palette=source_colors[::-1]).palette.hex == source_colors[::-1]
    assert quantize(png, palette=source_colors[:-1]).palette.hex == source_colors[:-1]
    recolored = quantize(png, palette=source_colors[::-1], recolor=source_colors)
    assert not np.array_equal(to_rgba(recolored.to_bytes()), to_rgba(png))


def write_bytes(name, data):
    Path(name).write_bytes(data)
    return name


def test_indexed_animation_does_not_grow():
    png = quantize([make_photo(300, 200), make_photo(300, 200)[::-1]], 64, effort="max").to_bytes()
    result = quantize(png, 256, effort="fast")
    assert result.to_bytes() == png
    assert result.stats.frames == 2
    assert result.stats.lossless
    assert np.array_equal(to_rgba(result.to_array()[1]), read_timeline(png)[1][0])
    assert quantize(png, 256, frame=1).stats.frames == 1
    assert quantize(png, 256, trim=":0.1").stats.frames == 1


def test_trailing_bytes_in_idat_are_stripped():
    png = build_optimized_png()
    idat_data = parse_png_chunks(png)[b"IDAT"]
    png_with_trailing_bytes = png.replace(
        build_png_chunk(b"IDAT", idat_data), build_png_chunk(b"IDAT", idat_data + b"SECRET")
    )
    assert b"SECRET" in png_with_trailing_bytes
    output = quantize(png_with_trailing_bytes, 256).to_bytes()
    assert b"SECRET" not in output
    assert np.array_equal(to_rgba(output), to_rgba(png))


@pytest.mark.parametrize("is_repetitive", [False, True])
def test_paeth_scanlines_stay_near_libdeflate_size(is_repetitive):
    indices = np.random.default_rng(0).binomial(40, 0.5, (300, 400)).astype(np.uint8)
    if is_repetitive:
        indices = np.tile(indices[:, :20], 20)
        indices[:8] = np.random.default_rng(1).integers(0, 256, (8, 400))  # Unrepresentative rows.
    stream = scanlines.compress_scanlines(indices, 8, uses_paeth=True, compression=1)
    strongest_stream = scanlines.compress_scanlines(indices, 8, uses_paeth=True, compression=3)
    assert zlib.decompress(stream) == zlib.decompress(strongest_stream)
    assert len(stream) < (1.1 if is_repetitive else 1.02) * len(strongest_stream)
