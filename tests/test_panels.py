"""Output for display panels: hue, tone and text under small fixed palettes, and raw formats."""

import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from images import (
    make_few_color_image,
    make_gray_ramp,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    open_image,
    parse_png_chunks,
    write_image,
)
from PIL import Image, ImageDraw, ImageFont

from quantize import OptionError, OutputError, Palette, quantize, quantize_files
from quantize.color.pixels import pack_pixels
from quantize.color.spaces import MIXING_SPACES
from quantize.engine.fixed_palette.mixtures import MixtureTable, solve_mixtures
from quantize.engine.fixed_palette.tones import ToneMap
from quantize.formats.palettes.named import BUILT_IN_PALETTES
from quantize.formats.writing.formats import FORMATS

# The colors that a 7-color e-paper panel displays, in the order of "epaper7".
MEASURED_PALETTE = "#282830,#d8d8d0,#406848,#404878,#a04040,#d0c050,#b87048"
DITHER_OPTIONS = [{}, {"dither": True}, {"dither_method": "blue-noise"}]


@pytest.mark.parametrize("palette", ["epaper6", "epaper7", "#000,#fff,red", MEASURED_PALETTE])
@pytest.mark.parametrize("options", DITHER_OPTIONS, ids=str)
def test_grayscale_input_avoids_chromatic_entries(palette, options):
    max_chromatic_fraction = 0.02 if options else 0
    for image in (make_gray_ramp(), make_photo()[..., 1]):
        indices = quantize(image, palette=palette, **options).indices
        assert (indices > 1).mean() <= max_chromatic_fraction


def test_color_maps_to_same_hue_or_neutral_entry():
    image = np.array([[[40, 160, 60], [120, 170, 230], [200, 40, 40], [140, 130, 120]]], np.uint8)
    green_index, blue_index, red_index, taupe_index = quantize(image, palette="epaper7").indices[0]
    assert green_index == 2
    assert blue_index in (1, 3)
    assert red_index == 4
    assert taupe_index in (0, 1)


@pytest.mark.parametrize("palette", ["gameboy", MEASURED_PALETTE])
def test_dithered_ramp_increases_across_all_eight_segments(palette):
    output = quantize(make_gray_ramp(), palette=palette, dither=True).to_array()
    segment_means = output.mean(axis=(0, 2)).reshape(8, -1).mean(axis=1)
    assert np.diff(segment_means).min() > 3


@pytest.mark.parametrize(
    ("palette", "green_index"), [("bw", 0), ("epaper7", 2), (MEASURED_PALETTE, 2)]
)
@pytest.mark.parametrize("options", DITHER_OPTIONS, ids=str)
def test_dithering_applies_to_photo_but_not_text(palette, green_index, options):
    page = Image.new("RGB", (300, 200), "#f0f0f0")
    text_mask = Image.new("L", (300, 200))
    font = ImageFont.load_default(20)
    for top, text_color in ((5, "#909090"), (45, "#20a040")):
        for image, fill in ((page, text_color), (text_mask, 255)):
            ImageDraw.Draw(image).text((9, top), "Rain at 14:30, then sun", fill, font)
    page.paste(Image.fromarray(make_photo()), (0, 100))
    indices = quantize(page, palette=palette, **options).indices
    coverage = np.asarray(text_mask)
    assert (indices[:40][coverage[:40] > 200] == 0).mean() > 0.95
    assert (indices[40:][coverage[40:] > 200] == green_index).mean() > 0.85
    assert (indices[:90][coverage[:90] == 0] == 1).all()
    transition_fraction = np.diff(indices[110:, :140]).astype(bool).mean()
    if options:
        assert transition_fraction > 0.25
    else:
        assert transition_fraction <= 0.25


def test_rgb_space_selects_euclidean_nearest_entry():
    result = quantize(make_solid_image((110, 110, 110)), palette="#000,#fff,#a05050", space="rgb")
    assert result.indices.min() == 2


def test_fit_crops_or_pads_and_rotate_is_clockwise():
    assert quantize(make_photo(), resize="40x40", fit="cover").indices.shape == (40, 40)
    padded = quantize(make_photo(), resize="300x300", fit="pad", palette="gameboy", dither=True)
    assert padded.indices.shape == (300, 300)
    assert padded.indices[:50].min() == 3
    assert padded.indices[250:].min() == 3
    assert quantize(make_icon(), resize="40x20", fit="pad").to_array()[:, :10, 3].max() == 0
    padded_with_red = quantize(make_photo(), resize="40x40", fit="pad", background="red")
    assert padded_with_red.to_array()[0, 0].tolist() == [255, 0, 0]
    image = make_few_color_image(5)
    assert np.array_equal(quantize(image, rotate=90).to_array(), np.rot90(image, -1))
    with pytest.raises(OptionError, match="both sides"):
        quantize(make_photo(), resize="40x", fit="pad")


@pytest.mark.parametrize(
    ("options", "width", "expected_row_hex"),
    [
        ({"palette": "bw"}, 2, "40"),
        ({"palette": "gray4"}, 3, "18"),
        ({"palette": "epaper7"}, 7, "01234560"),
        ({"palette": "epaper6"}, 6, "012356"),
        ({"palette": MEASURED_PALETTE[:47], "recolor": "epaper6"}, 6, "012356"),
    ],
)
def test_bin_format_packs_panel_codes_per_row(options, width, expected_row_hex):
    row = Palette.load(options["palette"]).colors[None, :width]
    assert quantize(row.repeat(2, axis=0), **options).to_bytes("bin").hex() == 2 * expected_row_hex


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler is installed")
@pytest.mark.parametrize("stem", ["9 é-x", "int", "#"])
def test_c_header_compiles_when_file_name_is_not_identifier(cli, stem):
    cli(write_image(Path("a.png"), make_photo(9, 5)), "--palette", "epaper6", "-o", f"{stem}.h")
    quantize(make_icon()).save("other.h")
    subprocess.run(
        ["cc", "-fsyntax-only", "-Werror", "-include", "other.h", "-xc", f"{stem}.h"], check=True
    )
    hex_bytes = re.findall("0x(..)", Path(f"{stem}.h").read_text().partition("_data")[2])
    assert "".join(hex_bytes) == quantize("a.png", palette="epaper6").to_bytes("bin").hex()


def test_bmp24_writes_rgb_pixels(cli):
    cli(write_image(Path("a.png"), make_photo()), "--format", "bmp24", "-o", "a.bmp")
    assert open_image("a.bmp").mode == "RGB"


@pytest.mark.parametrize("options", DITHER_OPTIONS, ids=str)
def test_transparent_index_reuses_existing_entry(options):
    result = quantize(make_icon(), palette="pico8", transparent_index=0, **options)
    bit_depth = parse_png_chunks(result.to_bytes())[b"IHDR"][8]
    assert bit_depth == 4
    assert np.array_equal(result.indices == 0, make_icon()[..., 3] < 128)


def solve_by_enumeration(point, entries, penalties):
    """Return the least cost over the faces of up to four entries."""
    costs = []
    for size in range(1, 5):
        for face in map(list, combinations(range(len(penalties)), size)):
            vertices = entries[:, face]
            system = np.block([[2 * vertices.T @ vertices, np.ones((size, 1))], [np.ones(size), 0]])
            weights = np.linalg.solve(system, [*(2 * point @ vertices - penalties[face]), 1])[:-1]
            if weights.min() >= 0:
                costs.append(((vertices @ weights - point) ** 2).sum() + penalties[face] @ weights)
    return min(costs)


@pytest.mark.parametrize("entry_count", [1, 2, 4, 9])
def test_mixtures_have_minimum_cost(entry_count):
    generator = np.random.default_rng(entry_count)
    entries, points = generator.uniform(-99, 99, (3, entry_count)), generator.normal(0, 45, (3, 20))
    penalties = generator.uniform(0, 30, (20, entry_count))
    weights = solve_mixtures(points, entries, penalties)
    assert weights.min() >= 0
    assert weights.sum(axis=1) == pytest.approx(1)
    costs = ((entries @ weights.T - points) ** 2).sum(axis=0) + (penalties * weights).sum(axis=1)
    expected = [
        solve_by_enumeration(*item)
        for item in zip(points.T, [entries] * 20, penalties, strict=True)
    ]
    assert costs == pytest.approx(expected, abs=0.02)


def test_mixtures_of_cube_corners_average_to_every_color():
    corners = pack_pixels(255 * np.indices((2, 2, 2), np.uint8).reshape(3, -1).T)
    table = MixtureTable(corners, MIXING_SPACES["encoded"], ToneMap())
    colors = np.vstack([make_noise(2000, 1)[0], np.array([[255, 255, 255], [255, 0, 9]], np.uint8)])
    means = table.compute_weights(pack_pixels(colors)).T @ corners.view(np.uint8).reshape(8, 4)
    assert np.abs(means[:, :3] - colors).max() < 1.5


@pytest.mark.parametrize("palette", ["epaper6", "epaper7", "pico8"])
@pytest.mark.parametrize("options", DITHER_OPTIONS[1:], ids=str)
@pytest.mark.parametrize("color", [(90, 140, 195), (200, 150, 120), (70, 110, 60)], ids=str)
def test_dots_average_to_the_color(palette, options, color):
    image = make_solid_image(color, 128, 128) + make_noise(128, 128) % 3 - 1
    output = quantize(image, palette=palette, **options).to_array()
    assert output.mean(axis=(0, 1)) == pytest.approx(color, abs=4)


def test_sky_stays_blue_with_measured_inks():
    sky = make_solid_image((72, 148, 209), 64, 64) + make_noise(64, 64) % 3
    red, _, blue = quantize(sky, palette=MEASURED_PALETTE, dither=True).to_array().mean(axis=(0, 1))
    assert blue - red > 30


def test_undithered_skin_takes_no_gray_bead():
    skin = np.array([[[160, 125, 105], [150, 120, 100], [170, 140, 120]]], np.uint8)
    result = quantize(skin, palette="#000,#fff,#8a8d91,#b1b5b2,#815d34,#bc9371")
    assert result.indices.min() >= 4


@pytest.mark.parametrize("options", DITHER_OPTIONS, ids=str)
@pytest.mark.parametrize("shades", [(0, 85, 170, 255), (90, 100, 200, 210)], ids=str)
def test_one_hue_palette_keeps_as_many_shades(shades, options):
    image = np.array([shades] * 8, np.uint8).repeat(8, axis=1)
    indices = quantize(image, palette="gameboy", **options).indices
    assert indices.tolist() == [np.repeat(range(4), 8).tolist()] * 8


@pytest.mark.parametrize("palette", BUILT_IN_PALETTES)
@pytest.mark.parametrize("format", FORMATS)
def test_built_in_palette_is_written_in_every_format(palette, format):
    opaque, icon = make_photo(16, 12), make_icon()[::8, ::6]
    data = quantize(opaque, palette=palette, format=format).to_bytes()
    for options in ({}, {"colors": 3}, {"dither": True}):
        if format.startswith("bmp"):
            with pytest.raises(OutputError, match="transparency"):
                quantize(icon, palette=palette, format=format, **options)
        elif FORMATS[format].is_raw:  # The depth and the table do not depend on the image.
            for image in (opaque, icon):
                other = quantize(image, palette=palette, format=format, **options).to_bytes()
                assert len(other) == len(data)
                assert (
                    other.partition(b"_data")[0] == data.partition(b"_data")[0] or format == "bin"
                )
        elif palette != "gray256":
            output = quantize(icon, palette=palette, format=format, **options).to_bytes()
            alpha = np.asarray(open_image(output).convert("RGBA"))[..., 3]
            assert np.array_equal(alpha > 0, icon[..., 3] >= 128)


@pytest.mark.parametrize(
    ("options", "expected_hex"),
    [
        ({}, "61"),
        ({"colors": 2}, "61"),
        ({"background": "red"}, "63"),
        ({"transparent_index": 4}, "65"),
    ],
    ids=str,
)
def test_raw_formats_flatten_and_keep_panel_codes(options, expected_hex):
    image = np.array([[[0, 255, 0, 255], [0, 0, 0, 0]]], np.uint8)
    assert quantize(image, palette="epaper6", **options).to_bytes("bin").hex() == expected_hex
    path = write_image(Path("a.png"), image)
    quantize_files(path, "a.bin", palette="epaper6", shared_palette=True, **options)
    assert Path("a.bin").read_bytes().hex() == expected_hex


@pytest.mark.parametrize(
    ("bits", "expected"), [("565", "f800 07e0 001f"), ("555", "001f 03e0 7c00")]
)
def test_header_has_palette_as_words(bits, expected):
    result = quantize(make_photo(), 4, keep=["red", "lime", "blue"], bits=bits)
    assert re.findall(r"0x(\w{4})", result.to_bytes("h").decode())[:3] == expected.split()


def test_bin_with_fitted_palette_has_a_note(cli):
    path = write_image(Path("a.png"), make_photo())
    assert "--format h" in cli(path, "-o", "fitted.bin").stderr
    assert cli(path, "--palette", "bw", "-o", "given.bin").stderr == ""


def test_headers_of_different_names_share_no_identifier():
    stems = ["a-b", "a_b", "a b", "A_b", "a__b", "_a_b", "a", "a_data", "\u56fe", "\u7247"]
    identifiers = []
    for index, stem in enumerate(stems):
        Path(str(index)).mkdir()
        quantize(make_photo(4, 4), bits=565).save(path := Path(str(index), f"{stem}.h"))
        identifiers += re.findall(r"(?:#define|_t) (\w+)", path.read_text())
    assert len(set(identifiers)) == len(identifiers) == 8 * len(stems)
    assert "image_a_b_data" in identifiers


@pytest.mark.parametrize(
    "options",
    [
        {"dither": True},
        {"dither_method": "atkinson"},
        {"dither_strength": 0.3},
        {"max_size": "1MB"},
        {"max_size": "1MB", "dither": True, "format": "gif"},
    ],
    ids=str,
)
def test_gray_takes_no_colored_ink_with_any_option(options):
    assert quantize(make_gray_ramp(), palette="epaper7", **options).indices.max() == 1
