"""Palette extraction with `extract_palette` and `--extract`."""

from pathlib import Path

import numpy as np
import pytest
from images import (
    SAMPLES,
    encode_image,
    make_few_color_image,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    write_image,
)
from PIL import Image

from quantize import OptionError, Palette, extract_palette

LOGO_COLORS = {"#1d3557", "#e4572e", "#f3b61f", "#2a9d8f"}


@pytest.mark.parametrize("color_count", [1, 2, 8, 100, 256])
@pytest.mark.parametrize(
    "options", [{}, {"sample": 3}, {"space": "rgb"}, {"init": "partition"}], ids=str
)
def test_palette_has_requested_count_of_distinct_colors_sorted_by_share(color_count, options):
    low_contrast = make_noise(40, 40) // 40
    for image in (make_photo(), make_few_color_image(5), make_few_color_image(101), low_contrast):
        palette = extract_palette(image, color_count, **options)
        assert len(set(palette)) == len(palette)
        assert len(palette) == min(color_count, len(np.unique(image.reshape(-1, 3), axis=0)))
        assert palette.shares.sum() == pytest.approx(1)
        assert palette.shares.min() > 0
        assert (np.diff(palette.shares) <= 0).all()


def test_transparent_pixels_are_excluded():
    image = make_solid_image((1, 2, 3, 0))
    assert len(extract_palette(image)) == 0
    image[:3] = (200, 0, 0, 255)
    image[3] = (0, 0, 200, 255)
    palette = extract_palette(image)
    assert palette.hex == ["#c80000", "#0000c8"]
    assert palette.shares.tolist() == [0.75, 0.25]
    assert extract_palette(make_icon(), 16).colors.shape == (16, 3)


def test_solid_image_yields_single_exact_color():
    assert extract_palette(make_solid_image((17, 99, 201), 900, 900)).hex == ["#1163c9"]


def test_logo_yields_exact_colors():
    assert set(extract_palette(SAMPLES / "logo.png", 5).hex) == {*LOGO_COLORS, "#ffffff"}
    assert set(extract_palette(SAMPLES / "logo.png", 4, ignore="white").hex) == LOGO_COLORS


@pytest.mark.parametrize("quality", [60, 80, 85, 95])
def test_jpeg_logo_yields_colors_within_tolerance(quality):
    data = encode_image(Image.open(SAMPLES / "logo.png"), "JPEG", quality=quality)
    actual = np.array(sorted(extract_palette(data, 4, ignore="white")))
    assert np.abs(actual - sorted(Palette(LOGO_COLORS))).max() <= 6


def test_ignore_excludes_similar_colors():
    image = 255 - make_noise(40, 40) // 50
    image[:4] = (255, 200, 200)
    assert extract_palette(image, ignore="#fff").hex == ["#ffc8c8"]


def test_mask_selects_pixels_and_must_match_image_shape():
    image = make_solid_image((200, 0, 0))
    image[:4] = (0, 0, 200)
    assert extract_palette(image, mask=image[..., 2] > 0).hex == ["#0000c8"]
    mask_image = Image.fromarray(np.dstack([image[..., 2]] * 3))
    assert extract_palette(image, mask=mask_image).hex == ["#0000c8"]
    with pytest.raises(OptionError, match="shape"):
        extract_palette(image, mask=np.ones((2, 2)))


def test_sort_orders_by_share_lightness_or_hue():
    image = np.array(
        [[(0, 0, 255)] * 4 + [(0, 255, 0)] * 3 + [(255, 0, 0)] * 2 + [(9, 9, 9)]], "u1"
    )
    expected_orders = {
        "share": "#0000ff #00ff00 #ff0000 #090909",
        "lightness": "#090909 #0000ff #ff0000 #00ff00",
        "hue": "#090909 #ff0000 #00ff00 #0000ff",
    }
    for sort_key, expected in expected_orders.items():
        assert extract_palette(image, sort=sort_key).hex == expected.split()


def test_downscaled_jpeg_decode_adds_under_10_percent_error():
    image = make_photo(2400, 1600)
    data = encode_image(image, "JPEG", quality=90)
    pixels = image[::9, ::9].reshape(-1, 1, 3) / 1.0

    def compute_squared_error(sample):
        colors = extract_palette(data, 8, sample=sample).colors
        return np.square(pixels - colors).sum(axis=2).min(axis=1).mean()

    assert compute_squared_error(sample=None) < 1.1 * compute_squared_error(sample="all")


def test_multiple_images_are_weighted_by_pixel_count(cli):
    paths = [
        write_image(Path("in/a.png"), make_solid_image((200, 0, 0), 10, 10)),
        write_image(Path("in/b.png"), make_solid_image((0, 0, 200), 30, 10)),
    ]
    assert extract_palette(paths).shares.tolist() == [0.75, 0.25]
    process = cli("in", "--extract", "--shared-palette")
    assert process.stdout.split() == ["#0000c8", "75.0%", "#c80000", "25.0%"]
    records = cli.run_json("in", "--extract")
    dominant_colors = {record["input"]: record["palette"][0]["hex"] for record in records}
    assert dominant_colors == {"in/a.png": "#c80000", "in/b.png": "#0000c8"}
    assert "--shared-palette" in cli("in", "--extract", "-o", "p.gpl", status=2).stderr
