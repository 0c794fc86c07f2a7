"""Fixed palettes and subsets of them, and the options `keep`, `bits`, `resize` and `recolor`."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from images import (
    find_distinct_colors,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    open_image,
    parse_png_chunks,
    to_rgba,
    write_image,
)

from quantize import InputError, Palette, quantize
from quantize.formats.palettes.named import BUILT_IN_PALETTES
from quantize.model.methods import DITHER_METHODS

REMAP_OPTIONS = [{}, *({"dither_method": method} for method in DITHER_METHODS), {"max_size": "1MB"}]


@pytest.mark.parametrize("options", REMAP_OPTIONS, ids=str)
@pytest.mark.parametrize("format", ["png", "gif", "bmp", "tiff"])
def test_color_table_equals_fixed_palette(format, options):
    palette = Palette.load("#0f0, white; #000 rgb(200,90,40) #000 magenta")
    result = quantize(make_photo(), palette=palette, format=format, **options)
    decoded = open_image(result.to_bytes())
    assert result.palette == palette
    assert decoded.getpalette()[:18] == palette.colors.reshape(-1).tolist()
    assert (np.asarray(decoded) == result.indices).all()


@pytest.mark.parametrize("options", REMAP_OPTIONS, ids=str)
def test_pixel_equal_to_entry_maps_to_that_entry(options):
    image = make_photo().copy() if "max_size" in options else make_photo(1300, 900).copy()
    image[::7, ::5] = 255
    result = quantize(image, palette="#fcfcfc #fefefe #fff #000 #c84 #420", **options)
    assert (result.indices[::7, ::5] == 2).all()


@pytest.mark.parametrize("options", REMAP_OPTIONS, ids=str)
def test_transparent_entry_is_appended(options):
    result = quantize(make_icon(), palette="gameboy", **options)
    assert result.palette.hex == [*Palette.load("gameboy").hex, "#00000000"]
    assert ((result.indices == 4) == (make_icon()[..., 3] < 128)).all()


def test_transparency_with_256_opaque_entries_raises_input_error():
    with pytest.raises(InputError, match="background"):
        quantize(make_icon(), palette="gray256")


def test_built_in_palettes_load_with_expected_color_counts():
    color_counts = {name: len(set(Palette.load(name))) for name in BUILT_IN_PALETTES}
    expected = {
        "bw": 2,
        "gray16": 16,
        "websafe": 216,
        "gameboy": 4,
        "pico8": 16,
        "epaper6": 6,
        "epaper7": 7,
    }
    assert expected.items() <= color_counts.items()
    assert Palette.load("PICO-8") == Palette.load("pico8")


def test_selected_subset_is_within_2_percent_of_optimal_error():
    palette = make_noise(12, 1)[0]
    image = make_photo(40, 30)
    errors = np.square(image.reshape(-1, 1, 3) / 1.0 - palette).sum(axis=2)
    min_error = min(errors[:, subset].min(axis=1).sum() for subset in combinations(range(12), 3))
    result = quantize(image, 3, palette=palette, space="rgb")
    assert np.square(result.to_array() / 1.0 - image).sum() <= 1.02 * min_error


def test_subset_of_large_palette_reports_names_and_pixel_counts(cli):
    chart = Palette(make_noise(1500, 1)[0], [f"Thread {number}" for number in range(1500)])
    chart.save("chart.gpl")
    write_image(Path("a.png"), make_photo())
    (record,) = cli.run_json("a.png", "--palette", "chart.gpl", "-c", 12)
    entries = record["palette"]
    names_by_hex = dict(zip(chart.hex, chart.names, strict=True))
    assert [entry["name"] for entry in entries] == [names_by_hex[entry["hex"]] for entry in entries]
    pixel_counts = np.bincount(np.asarray(open_image("a-quantized.png")).reshape(-1))
    assert [entry["pixels"] for entry in entries] == pixel_counts.tolist()
    assert cli("a.png", "--palette", "chart.gpl", "-c", 12, "-f").stdout.count("Thread") == 12


@pytest.mark.parametrize("options", REMAP_OPTIONS, ids=str)
@pytest.mark.parametrize("color_count", [3, 16, 64])
def test_keep_colors_are_first_entries(color_count, options):
    for image in (make_photo(), make_icon()):
        result = quantize(image, color_count, keep=["#00ff00", (1, 2, 3)], **options)
        assert result.palette.hex[:2] == ["#00ff00", "#010203"]
        assert len(result.palette) <= color_count


@pytest.mark.parametrize("bits", ["565", "555", "444", "332", "111"])
@pytest.mark.parametrize("dither", [False, True])
def test_bits_restricts_channel_levels(bits, dither):
    colors = quantize(make_photo(), 32, bits=bits, dither=dither).palette.colors
    assert len(find_distinct_colors(colors)) == len(colors) > 3
    for levels, bit_depth in zip(colors.T, map(int, bits), strict=True):
        max_code = 2**bit_depth - 1
        assert set(levels) <= {round(255 * code / max_code) for code in range(max_code + 1)}


@pytest.mark.parametrize(
    ("resize", "expected_shape"),
    [("60x60", (40, 60)), ("600x20", (20, 30)), ("900X900", (100, 150)), ("30x", (20, 30))],
)
def test_resize_downscales_to_bounding_box(resize, expected_shape):
    assert quantize(make_photo(), resize=resize).indices.shape == expected_shape


def test_resize_ignores_rgb_of_transparent_pixels():
    image = make_solid_image((0, 0, 0, 0), 60, 60)
    image[13:47, 13:47] = 255
    output = to_rgba(quantize(image, 256, resize=(17, 17)).to_array())
    assert output[output[..., 3] > 16][:, :3].min() >= 250


def test_recolor_replaces_color_table_and_keeps_indices():
    palette = "#202020 #d0d0c0 #902820"
    baseline = quantize(make_photo(), palette=palette, dither=True)
    result = quantize(make_photo(), palette=palette, recolor="black white red", dither=True)
    assert (result.indices == baseline.indices).all()
    assert parse_png_chunks(result.to_bytes())[b"PLTE"].hex() == "000000ffffffff0000"


def test_resize_restores_upscaled_pixel_art_exactly():
    original = make_noise(12, 9)
    upscaled = original.repeat(5, 0).repeat(5, 1)
    assert (quantize(upscaled, 256, resize="12x12").to_array() == original).all()


@pytest.mark.parametrize("format", ["png", "gif", "bmp", "tiff"])
def test_palette_loads_from_output_file(format):
    quantize(make_photo(), palette="epaper7").save(f"out.{format}")
    assert Palette.load(f"out.{format}") == Palette.load("epaper7")


@pytest.mark.parametrize(
    ("color_count", "expected_entry_count"), [(2, 2), (3, 3), (4, 4), (5, 5), (9, 5), (None, 5)]
)
@pytest.mark.parametrize("transparent_entries", [[], ["#0000"]])
def test_color_limit_includes_transparent_entry(
    color_count, expected_entry_count, transparent_entries
):
    fixed_palette = transparent_entries + Palette.load("gameboy").hex
    palette = quantize(make_icon(), color_count, palette=fixed_palette).palette
    assert len(palette) == expected_entry_count
    assert palette.rgba[0 if transparent_entries else -1, 3] == 0
