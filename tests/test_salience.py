"""Salient colors and small regions, and the API's weights, masks and array inputs."""

from pathlib import Path

import numpy as np
import pytest
from images import (
    encode_image,
    find_distinct_colors,
    make_few_color_image,
    make_noise,
    make_photo,
    make_solid_image,
    to_rgba,
    write_image,
)
from PIL import Image, ImageDraw, ImageFont

from quantize import OptionError, Palette, extract_palette, quantize, quantize_files
from quantize.color.pixels import pack_pixels
from quantize.color.spaces import SPACES
from quantize.engine.fit.anchors import build_color_regions, find_anchor_colors
from quantize.kmeans import kmeans


def test_vivid_extracts_input_color_of_small_saturated_region():
    image = make_photo()[..., [1, 1, 1]].copy()
    image[:12, :12] = make_noise(12, 12) // 16 + np.array([235, 120, 10], np.uint8)
    palette = extract_palette(image, 4, vivid=True)
    assert set(palette) <= find_distinct_colors(image)
    (orange_fraction,) = (
        fraction
        for color, fraction in zip(palette, palette.shares, strict=True)
        if color[0] > color[2] + 150
    )
    assert 144 / 15_000 <= orange_fraction < 0.05


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_two_color_logo_on_white_yields_three_colors_by_default(format):
    logo = Image.new("RGB", (600, 300), "white")
    ImageDraw.Draw(logo).circle((120, 150), 80, "#6a1b9a")
    ImageDraw.Draw(logo).text((230, 110), "Acme Co", "#e4572e", ImageFont.load_default(70))
    data = encode_image(logo.resize((400, 200)), format)
    expected = [[255, 255, 255], [0x6A, 0x1B, 0x9A], [0xE4, 0x57, 0x2E]]
    assert np.abs(extract_palette(data).colors - np.array(expected)).max() < 24
    assert len(extract_palette(data, 6)) == 6


def test_palette_reports_text_colors_and_contrast_ratios(cli):
    palette = Palette(["#fff", "#767676", "#00f"])
    assert palette.text_colors == ["#000000", "#000000", "#ffffff"]
    assert palette.contrasts == [21, 4.62, 8.59]
    path = write_image(Path("a.png"), make_solid_image((0, 0, 255)))
    (record,) = cli.run_json(path, "--extract")
    (entry,) = record["palette"]
    assert entry["text"] == "#ffffff"
    assert entry["contrast"] == 8.59


def test_small_red_region_is_preserved_at_8_colors():
    y, x = np.mgrid[:300, :400]
    image = np.dstack([30 + x // 4, np.full_like(y, 70), 100 + y // 3]).astype("u1")
    image[100:110, 100:110] = (220, 30, 40)
    small_image = image[:64, :64] * np.array([2, 1, 2], np.uint8)
    small_image[30:32, 30:32] = (255, 0, 0)
    assert quantize(small_image, 8).to_array()[30, 30].tolist() == [255, 0, 0]
    assert quantize(image, 8).to_array()[105, 105].tolist() == pytest.approx([220, 30, 40], abs=8)


def test_small_flat_region_keeps_its_hue():
    image = make_solid_image((30, 30, 30), 600, 400)
    image[:200] = make_photo(600, 200, "rocket.jpg")
    image[300:, :300] = (30, 48, 30)
    image[250:258, :60] = (56, 40, 26)
    red, green, blue = quantize(image, 16).to_array()[254, 9].tolist()
    assert red >= green >= blue


def test_shared_palette_covers_colors_of_small_sprite():
    sprite = np.tile(np.array([[[90, 40, 140], [20, 30, 90], [250, 150, 200]]], "u1"), (4, 1, 1))
    write_image(Path("in/large.png"), make_photo(600, 400))
    write_image(Path("in/small.png"), sprite)
    quantize_files("in", "out", colors=16, shared_palette=True)
    assert len(find_distinct_colors(to_rgba("out/large.png"))) <= 16
    assert np.abs(to_rgba("out/small.png") / 1.0 - to_rgba(sprite)).max() < 12


@pytest.mark.parametrize("options", [{}, {"resize": "75x"}, {"rotate": 180}], ids=str)
def test_weights_reduce_error_in_weighted_region(options):
    image = make_photo(name="astronaut.jpg")
    weights = np.zeros((100, 150))
    weights[10:40, 50:85] = 1
    reference = quantize(image, 256, **options).to_array() / 1.0
    region_mask = quantize(weights[..., None], **options).to_array()[..., 0] > 200

    def compute_region_error(pixel_weights):
        output = quantize(image, 8, weights=pixel_weights, **options).to_array()
        return np.abs(output - reference)[region_mask].mean()

    assert compute_region_error(weights) < 0.85 * compute_region_error(None)
    with pytest.raises(OptionError, match="shape"):
        quantize(image, weights=weights.T)


def test_mask_list_applies_one_mask_per_image():
    masked_image = np.hstack([make_solid_image((9, 0, 0)), make_solid_image((0, 0, 200))])
    left_half_mask = np.arange(64)[None].repeat(32, 0) < 32
    images = [masked_image, make_solid_image((0, 99, 0))]
    assert set(extract_palette(images, 4, mask=[left_half_mask, None])) == {(9, 0, 0), (0, 99, 0)}


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i8"])
def test_frame_arrays_accept_any_integer_dtype(dtype):
    frames = np.array([make_few_color_image(4), make_few_color_image(4, seed=1)]).astype(dtype)
    for source in (frames, list(frames)):
        result = quantize(source, durations=[30, 70])
        assert np.array_equal(result.to_array(), frames)
        assert result.durations == [30, 70]
    with pytest.raises(OptionError, match="durations"):
        quantize(frames, durations=[1, 2, 3])


def test_kmeans_follows_scikit_learn_conventions():
    points = make_noise(50, 1)[0]
    fit = kmeans(points, 4, init="k-means++", seed=None)
    assert np.array_equal(fit.predict(points), fit.labels)
    for name, invalid_value in {"restarts": 1.5, "seed": "a", "tolerance": None}.items():
        with pytest.raises(OptionError, match=name):
            kmeans(points, 4, **{name: invalid_value})


def test_small_green_region_mapped_to_yellow_entry_is_missing_hue():
    colors = pack_pixels(np.uint8([(30, 30, 30), (97, 197, 84), (215, 185, 83)]))
    gray, green, yellow = SPACES["perceptual"].to_points(colors).T
    regions = build_color_regions(colors[:0], np.c_[gray, green], np.array([4e6, 250]), 8)
    costs = np.array([np.inf, 1, np.inf])  # Only a hue is affordable.
    assert find_anchor_colors(regions, np.array([gray, yellow]), costs, 1) == ([colors[1]], 0)


@pytest.mark.parametrize("dither", [False, True])
@pytest.mark.parametrize("color_count", [8, 10])
def test_small_green_region_keeps_exact_color(color_count, dither):
    green = (97, 197, 84)
    image = Image.new("RGB", (800, 400), (30, 30, 30))
    image.paste(Image.linear_gradient("L").resize((800, 50)), (0, 350))
    image.paste((215, 185, 83), (0, 100, 800, 200))
    image.paste(green, (20, 20, 26, 26))
    assert (quantize(image, color_count, dither=dither).to_array()[20:26, 20:26] == green).all()
