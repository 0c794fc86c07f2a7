"""Invariants of adaptive palettes."""

import numpy as np
import pytest
from images import (
    SAMPLES,
    encode_image,
    find_distinct_colors,
    make_few_color_image,
    make_gray_ramp,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    to_rgba,
)
from sklearn.cluster import KMeans

from quantize import InputError, quantize
from quantize.kmeans import INITS
from quantize.model.effort import EFFORTS
from quantize.model.methods import DITHER_METHODS

FIT_OPTIONS = [
    {},
    {"space": "rgb"},
    {"sample": 5},
    {"sample": "all"},
    {"restarts": 2, "seed": 7},
    *({"init": init} for init in INITS),
    *({"effort": effort} for effort in EFFORTS),
]
DITHER_OPTIONS = [{"dither": True}, *({"dither_method": method} for method in DITHER_METHODS)]


@pytest.mark.parametrize("options", FIT_OPTIONS + DITHER_OPTIONS, ids=str)
@pytest.mark.parametrize("color_count", [1, 2, 7, 64, 256])
def test_palette_has_no_duplicate_or_unused_entry(options, color_count):
    images = [make_photo(60, 40)]
    if color_count > 1:  # Transparency requires a second entry.
        images += [make_icon(), make_noise(20, 20, 4)]
    for image in images:
        result = quantize(image, color_count, **options)
        assert len(set(result.palette)) == len(result.palette) <= color_count
        assert np.unique(result.indices).tolist() == list(range(len(result.palette)))
        assert result.to_bytes() == quantize(image, color_count, **options).to_bytes()


@pytest.mark.parametrize("options", FIT_OPTIONS + DITHER_OPTIONS, ids=str)
@pytest.mark.parametrize(
    ("color_count", "channel_count"), [(1, 3), (2, 3), (16, 4), (256, 3), (256, 4)]
)
def test_image_within_color_limit_is_unchanged(options, color_count, channel_count):
    image = make_few_color_image(color_count, channels=channel_count)
    result = quantize(image, color_count, **options)
    assert (to_rgba(result.to_bytes()) == to_rgba(image)).all()
    assert result.stats.psnr is None


@pytest.mark.parametrize("options", [{}, {"sample": 100}, {"dither": True}], ids=str)
def test_single_distinct_pixel_in_large_image_is_preserved(options):
    image = make_solid_image((200, 200, 200), 2000, 1500)
    image[777, 1333] = (201, 200, 200)
    assert (quantize(image, 2, **options).to_array() == image).all()


@pytest.mark.parametrize("color_count", [2, 16, 256])
def test_photo_uses_all_requested_entries(color_count):
    assert len(quantize(make_photo(), color_count).palette) == color_count


@pytest.mark.parametrize(("effort", "max_error_ratio"), [("normal", 1.02), ("max", 1.0)])
def test_rgb_error_is_comparable_to_scikit_learn(effort, max_error_ratio):
    image = make_photo(200, 130)
    pixels = image.reshape(-1, 3) / 1.0
    model = KMeans(16, n_init=1, random_state=0).fit(pixels)
    reference_error = np.square(np.rint(model.cluster_centers_)[model.labels_] - pixels).mean()
    output = quantize(image, 16, space="rgb", effort=effort).to_array().reshape(-1, 3)
    assert np.square(output - pixels).mean() <= max_error_ratio * reference_error


@pytest.mark.parametrize("options", [{}, {"dither": True}, {"sample": 500}], ids=str)
@pytest.mark.parametrize("color_count", [8, 16, 64])
def test_large_flat_regions_keep_exact_color(options, color_count):
    image = make_solid_image((255, 255, 255), 300, 200)
    image[:30] = (24, 119, 242)
    image[60:160, 20:170] = make_photo()
    output = quantize(image, color_count, **options).to_array()
    assert find_distinct_colors(output[:30]) == {(24, 119, 242)}
    assert find_distinct_colors(output[30:, 170:]) == {(255, 255, 255)}


def make_blue_gradient():
    y, x = np.ogrid[0:1:2000j, 0:1:3000j]
    channels = np.broadcast_arrays(20 + 60 * x, 60 + 100 * y, 150 + 50 * (x + y))
    return np.dstack([channel.astype(np.uint8) for channel in channels])


def add_hot_pixels(image, colors):
    """Set 300 random pixels of `image` to `colors`, in place."""
    pixels = image.reshape(-1, 3)
    pixels[np.random.default_rng(0).integers(0, len(pixels), 300)] = colors


@pytest.mark.parametrize(
    "options", [{}, {"sample": 2000}, {"effort": "fast"}, {"dither": True}], ids=str
)
def test_small_accent_color_is_preserved(options):
    image = make_blue_gradient()
    image[1001:1013, 1501:1513] = (230, 20, 20)
    accent = quantize(image, 32, **options).to_array()[1001:1013, 1501:1513]
    assert np.abs(accent - np.array([230, 20, 20])).max() <= 8


def test_hot_pixels_get_no_palette_entry():
    image = make_blue_gradient()
    add_hot_pixels(image, (255, 0, 0))
    assert quantize(image, 32).palette.colors[:, 0].max() < 100


def test_hot_pixels_do_not_desaturate_accent_color():
    image = make_blue_gradient()
    add_hot_pixels(image, make_noise(300, 1)[0])
    image[1001:1013, 1501:1513] = (20, 230, 20)
    assert np.abs(quantize(image, 32).to_array()[1005, 1505] - np.array([20, 230, 20])).max() < 32


@pytest.mark.parametrize("options", FIT_OPTIONS + DITHER_OPTIONS, ids=str)
def test_grayscale_input_yields_grayscale_palette(options):
    for color_count in (3, 16, 100):
        palette = quantize(make_gray_ramp(), color_count, **options).palette
        assert np.ptp(palette.colors, axis=1).max() == 0


@pytest.mark.parametrize("options", FIT_OPTIONS + DITHER_OPTIONS, ids=str)
@pytest.mark.parametrize("color_count", [2, 4, 16, 256])
def test_alpha_0_and_255_are_preserved(options, color_count):
    input_alpha = make_icon()[..., 3]
    output_alpha = quantize(make_icon(), color_count, **options).to_array()[..., 3]
    assert set(output_alpha[input_alpha == 0]) == {0}
    assert set(output_alpha[input_alpha == 255]) == {255}


def test_transparent_pixels_share_one_entry_regardless_of_rgb():
    image = make_noise(40, 40, 4)
    image[..., 3] = 0
    image[:10] = (9, 8, 7, 255)
    assert list(quantize(image, 16).palette) == [(0, 0, 0, 0), (9, 8, 7, 255)]


@pytest.mark.parametrize(
    "options", [{}, {"dither": True}, {"quality": 50}, {"format": "gif"}], ids=str
)
def test_opaque_rgba_and_rgb_inputs_yield_identical_bytes(options):
    rgb_result = quantize(encode_image(make_photo()), **options)
    rgba_result = quantize(encode_image(to_rgba(make_photo())), **options)
    assert rgba_result.to_bytes() == rgb_result.to_bytes()


def test_translucent_edges_have_low_error_on_black_and_white():
    image = to_rgba(SAMPLES / "icon.png")
    output = quantize(image, 64).to_array()
    for background in (0, 255):
        expected, actual = (
            (rgba[..., :3] - background) * rgba[..., 3:] / 255
            for rgba in (image / 1.0, output / 1.0)
        )
        assert np.abs(actual - expected).mean() < 2.5


def test_background_flattens_and_alpha_threshold_binarizes_alpha():
    image = np.array([[[200, 0, 0, 0], [200, 0, 0, 99], [200, 0, 0, 100], [200, 0, 0, 255]]], "u1")
    flattened = quantize(image, background="white").to_array()
    assert flattened[0, [0, 2, 3]].tolist() == [[255, 255, 255], [233, 155, 155], [200, 0, 0]]
    assert quantize(image, alpha_threshold=100).to_array()[0, :, 3].tolist() == [0, 0, 255, 255]


@pytest.mark.parametrize(
    ("options", "min_color_count"),
    [
        ({"colors": 1}, 2),
        ({"colors": 1, "keep": "#0000"}, 2),
        ({"colors": 1, "palette": "gameboy"}, 2),
        ({"colors": 1, "quality": 5}, 2),
        ({"colors": 2, "keep": ["red", "blue"]}, 3),
    ],
    ids=str,
)
def test_too_few_colors_for_transparency_raises_input_error(options, min_color_count):
    with pytest.raises(InputError, match=f"`colors` must be at least {min_color_count}"):
        quantize(make_icon(), **options)


def test_one_color_is_accepted_for_flattened_or_fully_transparent_image():
    assert len(quantize(make_icon(), 1, background="white").palette) == 1
    assert list(quantize(make_solid_image((0, 0, 0, 0)), 1).palette) == [(0, 0, 0, 0)]
