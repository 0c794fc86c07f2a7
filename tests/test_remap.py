"""Optimized color counting and remapping, compared with reference implementations."""

import numpy as np
import pytest
from images import make_few_color_image, make_icon, make_noise, make_photo, make_screenshot, to_rgba

from quantize import quantize
from quantize.arrays import compute_cube_root, multiply_matrices
from quantize.color.pixels import flatten_alpha, get_channels, pack_pixels
from quantize.color.spaces import SPACES
from quantize.engine.color_index import build_color_index
from quantize.engine.distinct import ExactLookup, deduplicate_values, find_distinct, group_values
from quantize.engine.histogram import build_histogram, merge_histograms
from quantize.engine.matching import Matcher
from quantize.engine.metrics.measures import ColorCounter


@pytest.mark.parametrize("space_name", SPACES)
@pytest.mark.parametrize("size", [(40, 30), (300, 200), (1100, 1000)])
@pytest.mark.parametrize(("channel_count", "color_count"), [(3, 16), (3, 200), (4, 30)])
def test_pixels_map_to_nearest_entry(space_name, size, channel_count, color_count):
    space = SPACES[space_name]
    palette = pack_pixels(make_noise(color_count, 1, channel_count, seed=1)[0])
    palette[::2] |= 0xFF000000
    pixels = pack_pixels(make_noise(*size, channel_count))
    indices = Matcher(palette, space).map_to_indices(pixels)

    stride = 1 + pixels.size // 5000
    pixels = pixels.reshape(-1)[::stride]
    indices = indices.reshape(-1)[::stride]
    points = space.to_points(pixels, alpha=True).T.astype(float)
    entries = space.to_points(palette, alpha=True).T.astype(float)
    distances = np.square(points[:, None] - entries).sum(axis=2)
    distances[np.ix_(pixels >> 24 == 255, palette >> 24 < 255)] = np.inf
    excess_distances = distances[np.arange(len(pixels)), indices] - distances.min(axis=1)
    tolerance = 0 if space_name == "rgb" and channel_count == 3 else 0.02
    assert excess_distances.max() <= tolerance


@pytest.mark.parametrize("space_name", SPACES)
def test_color_space_conversion_round_trips(space_name):
    space = SPACES[space_name]
    colors = pack_pixels(make_noise(5000, 1)[0])
    assert (space.to_colors(space.to_points(colors)) == colors).all()


@pytest.mark.parametrize("value_count", [0, 1, 1000, 5000, 200_000])
@pytest.mark.parametrize(("low", "high"), [(0, 3), (1, 4000), (0, 100_000), (0, 2**32)])
def test_find_distinct_and_group_values_match_numpy_unique(value_count, low, high):
    values = np.random.default_rng(value_count).integers(low, high, value_count).astype("<u4")
    expected_values, expected_inverse = np.unique(values, return_inverse=True)
    assert np.array_equal(find_distinct(values), expected_values)
    distinct_values, inverse = group_values(values)
    assert np.array_equal(distinct_values, expected_values)
    assert np.array_equal(inverse, expected_inverse)
    unsorted_values, expand_results = deduplicate_values(values)
    assert np.array_equal(np.sort(unsorted_values), expected_values)
    assert np.array_equal(expand_results((unsorted_values % 251).astype(np.uint8)), values % 251)


def test_cube_root_matches_numpy():
    values = np.geomspace(1e-6, 1e3, 100_000, dtype=np.float32)
    assert np.abs(compute_cube_root(values) / np.cbrt(values.astype(float)) - 1).max() < 2e-6


@pytest.mark.parametrize("size", [(300, 200), (900, 800)], ids=["hash", "rgb table"])
def test_color_index_can_be_reused_for_another_palette(size):
    pixels = pack_pixels(make_noise(*size)).reshape(-1)
    color_index = build_color_index(pixels)
    assert color_index.color_count == len(np.unique(pixels))
    for modulus in (2, 251):
        indices = color_index.map_colors(lambda colors, modulus=modulus: colors % modulus)
        assert np.array_equal(indices, pixels % modulus)


@pytest.mark.parametrize(
    "options", [{}, {"format": "gif"}, {"scale": 2}, {"quality": 30, "dither": False}], ids=str
)
def test_input_colors_counts_the_original_with_its_alpha_levels(options):
    image = to_rgba(make_photo(120, 90)).copy()
    image[:30, :, 3] = np.arange(120) + 100
    assert quantize(image, **options).stats.input_colors == len(np.unique(pack_pixels(image)))


@pytest.mark.parametrize("scale", [1, 5])
def test_histogram_matches_reference_counts(scale):
    image = pack_pixels(make_few_color_image(3, 90, 70).repeat(scale, 0).repeat(scale, 1))
    histogram = build_histogram(image)
    pixels = image.reshape(-1)
    right, below = (np.append(pixels[offset:], pixels[-offset:]) for offset in (1, 90 * scale))
    assert np.array_equal(histogram.colors, np.unique(pixels))
    for color, count, flat_count, isolated_count in zip(*histogram, strict=True):
        assert count == (pixels == color).sum()
        assert flat_count == ((pixels == color) & (right == color) & (below == color)).sum()
        assert isolated_count == ((pixels == color) & (right != color) & (below != color)).sum()


@pytest.mark.parametrize("color_count", [1, 2, 17, 256])
def test_exact_lookup_matches_linear_search(color_count):
    palette = pack_pixels(make_noise(color_count, 1, seed=color_count)[0])
    pixels = np.concatenate([palette, pack_pixels(make_noise(500, 1)[0])])
    indices, is_matched = ExactLookup(palette).find_indices(pixels)
    assert (is_matched == np.isin(pixels, palette)).all()
    entries = palette.tolist()
    assert indices[:color_count].tolist() == [entries.index(color) for color in entries]


def test_merged_histogram_is_bounded_and_preserves_total_count():
    images = (pack_pixels(make_noise(300, 300, seed=seed)) for seed in range(12))
    merged = merge_histograms(map(build_histogram, images), max_color_count=50_000)
    assert merged.counts.sum() == 12 * 300 * 300
    assert len(merged.colors) < 50_000 + 4 * 300 * 300


def test_flatten_alpha_matches_compositing_formula():
    image = to_rgba(make_noise(50, 50, 4))
    alpha = image[..., 3:] / 255
    expected = np.rint(image[..., :3] * alpha + (10, 120, 250) * (1 - alpha))
    assert (get_channels(flatten_alpha(pack_pixels(image), 0xFA780A))[..., :3] == expected).all()


@pytest.mark.parametrize("size", [(150, 100), (1300, 1000)])
def test_stats_match_reference_values(size):
    image = make_photo(*size)
    result = quantize(image, 16)
    mean_squared_error = np.square(image - result.to_array().astype(float)).mean()
    assert result.stats.psnr == pytest.approx(10 * np.log10(255**2 / mean_squared_error), abs=1e-3)
    assert result.stats.input_colors == len(np.unique(pack_pixels(image)))
    assert result.stats.output_bytes == len(result.to_bytes())
    assert result.stats.raw_ratio == image.size / len(result.to_bytes())
    assert result.counts == np.bincount(result.indices.reshape(-1)).tolist()


@pytest.mark.parametrize("dither", [False, True])
@pytest.mark.parametrize(
    "image", [make_icon(), make_screenshot(1200, 900)], ids=["icon", "screenshot"]
)
def test_stats_with_alpha_match_reference_values(image, dither):
    result = quantize(image, 16, dither=dither)
    squared_errors = []
    for background in (0, 255):
        expected, actual = (
            (rgba[..., :3] - background) * rgba[..., 3:] / 255
            for rgba in (to_rgba(image) / 1.0, to_rgba(result.to_array()) / 1.0)
        )
        squared_errors.append(np.square(actual - expected))
    expected_psnr = 10 * np.log10(255**2 / np.mean(squared_errors))
    assert result.stats.psnr == pytest.approx(expected_psnr, abs=1e-3)
    assert result.stats.input_colors == len(np.unique(pack_pixels(image)))


@pytest.mark.parametrize("shape", [(3, 3, 100_001), (5001, 4, 256), (600, 600, 600), (7, 4, 9)])
def test_chunked_matrix_product_matches_matmul(shape):
    left, right = (make_noise(*size, 1)[..., 0].T / 1.0 for size in (shape[:2], shape[1:]))
    assert np.array_equal(multiply_matrices(left, right), left @ right)


@pytest.mark.parametrize("side", [50, 200])
def test_color_counter_is_exact_in_list_and_table_modes(side):
    chunks = [
        pack_pixels(make_noise(side, side, 3 + seed % 2, seed // 2 % 3)).ravel()
        for seed in range(12)
    ]
    counter = ColorCounter()
    for chunk in chunks:
        counter.add_pixels(chunk)
    assert counter.count_colors() == len(np.unique(chunks))
