"""Error diffusion against a sequential reference, and properties of every dither method."""

import numpy as np
import pytest
from images import (
    SAMPLES,
    encode_image,
    find_distinct_colors,
    make_gray_ramp,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    to_rgba,
)

from quantize import quantize
from quantize.color.pixels import pack_pixels
from quantize.color.spaces import SPACES
from quantize.engine.dither.comparisons import CandidateComparison, ExhaustiveComparison
from quantize.engine.dither.rate_distortion import RateDistortionSearch, compute_lambda_factors
from quantize.engine.dither.searches import BruteForceSearch, LookupTableSearch
from quantize.engine.dither.sparse import diffuse_sparse, is_sparse
from quantize.engine.dither.thresholds import TILES
from quantize.engine.dither.wavefront import DiffusionPlan, diffuse_error
from quantize.engine.histogram import build_histogram
from quantize.model.methods import DITHER_METHODS, KERNELS, RateModel
from quantize.parallel import limit_threads


def make_random_palette():
    return pack_pixels(make_noise(11, 1, seed=1)[0])


def fit_packed_palette(image, color_count):
    return pack_pixels(quantize(image, color_count).palette.rgba)


def build_plan(palette, kernel="floyd-steinberg"):
    is_lockable = np.ones(len(palette), bool)
    return DiffusionPlan(
        palette, SPACES["rgb"], False, KERNELS[kernel], np.full(3, 0.8), None, is_lockable
    )


def compute_excess_costs(image, indices, plan, rate_cost=lambda y, x: 0):
    """Replay `indices` in raster order; return each pixel's cost minus its minimum cost."""
    entries = plan.space.to_points(plan.palette).T.astype(float)
    targets = plan.space.to_points(image.reshape(-1)).T.reshape(*image.shape, 3).astype(float)
    excess_costs = np.zeros(image.shape)
    for y, x in np.ndindex(image.shape):
        if image[y, x] in plan.palette:
            assert plan.palette[indices[y, x]] == image[y, x]
            continue
        costs = np.square(entries - targets[y, x]).sum(axis=1) + rate_cost(y, x)
        excess_costs[y, x] = costs[indices[y, x]] - costs.min()
        error = plan.strength * (targets[y, x] - entries[indices[y, x]]) / plan.kernel.divisor
        for dx, dy, weight in plan.kernel.taps:
            if 0 <= x + dx < image.shape[1] and y + dy < len(image):
                targets[y + dy, x + dx] += weight * error
    return excess_costs


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("size", [(70, 60), (130, 3), (2, 70), (3, 90), (50, 2)])
def test_wavefront_diffusion_matches_raster_scan(kernel, size):
    images = np.stack([pack_pixels(make_photo(*size)), pack_pixels(make_noise(*size))])
    plan = build_plan(np.append(make_random_palette(), images[0, 0, 1]), kernel)
    outputs = diffuse_error(images, plan, BruteForceSearch(plan))
    for image, indices in zip(images, outputs, strict=True):
        assert compute_excess_costs(image, indices, plan).max() < 0.05


def make_sparse_image(size, seed):
    """Return a photo with 60% of its 5x1 blocks set to entry 0 of the random palette."""
    width, height = size
    image = pack_pixels(make_photo(width, height))
    block_mask = np.random.default_rng(seed).random((height, width // 5 + 1)) < 0.6
    image[block_mask.repeat(5, axis=1)[:, :width]] = make_random_palette()[0]
    return image


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("size", [(70, 60), (130, 3), (2, 70), (50, 2)])
def test_sparse_diffusion_matches_raster_scan(kernel, size):
    sparse_images = [make_sparse_image(size, seed) for seed in (0, 1)]
    images = np.stack([*sparse_images, pack_pixels(make_noise(*size))])
    plan = build_plan(make_random_palette(), kernel)
    for image, indices in zip(images, diffuse_sparse(images, plan), strict=True):
        assert compute_excess_costs(image, indices, plan).max() < 0.05


@pytest.mark.parametrize("clamp", [None, np.full(4, 9, np.float32)])
def test_sparse_diffusion_matches_wavefront_with_alpha_and_clamp(clamp):
    images = pack_pixels(make_icon())[None]
    plan = build_plan(fit_packed_palette(make_icon(), 12))
    plan = plan._replace(has_alpha=True, strength=np.full(4, 0.7), clamp=clamp)
    is_equal = diffuse_sparse(images, plan) == diffuse_error(images, plan, BruteForceSearch(plan))
    assert is_equal.mean() > 0.99  # The summation order differs, which can flip ties.


def test_sparse_diffusion_preserves_image_of_exact_matches():
    palette = make_random_palette()
    plan = build_plan(palette)
    indices = np.arange(40).reshape(1, 5, 8) % 11
    assert is_sparse(palette[indices], plan)
    assert (diffuse_sparse(palette[indices], plan) == indices).all()
    assert not is_sparse(pack_pixels(make_photo())[None], plan)


def test_lookup_table_search_approximates_brute_force():
    image = pack_pixels(make_photo(90, 60))
    plan = build_plan(fit_packed_palette(make_photo(), 32))
    indices = diffuse_error(image[None], plan, LookupTableSearch(plan))[0]
    excess_costs = compute_excess_costs(image, indices, plan)
    assert (excess_costs > 0.05).mean() < 0.12
    assert excess_costs.mean() < 5


def compute_excess_rd_costs(image, plan, comparison, rate_model, rd_lambda):
    search = RateDistortionSearch(comparison, rate_model, rd_lambda)
    indices = diffuse_error(image[None], plan, search, np.full((1, *image.shape), 12, np.uint8))[0]
    padded = np.pad(indices, (1, 0)).astype(int)
    candidates = np.arange(len(plan.palette))

    def compute_rate_cost(y, x):
        left, up, up_left = padded[y + 1, x], padded[y, x + 1], padded[y, x]
        if rate_model is RateModel.RUNS:
            return rd_lambda * (1.4 * (candidates != left) + 0.8 * (candidates != up))
        predicted = min((left, up, up_left), key=lambda value: abs(left + up - up_left - value))
        residuals = np.minimum(abs(candidates - predicted), 256 - abs(candidates - predicted))
        return rd_lambda * np.minimum(1.5 * np.log2(1 + residuals), 6)

    return compute_excess_costs(image, indices, plan, compute_rate_cost)


@pytest.mark.parametrize("rate_model", [RateModel.RUNS, RateModel.PAETH], ids=["runs", "paeth"])
def test_rate_distortion_minimizes_error_plus_lambda_times_bits(rate_model):
    image = pack_pixels(make_photo(70, 60))
    plan = build_plan(fit_packed_palette(make_photo(), 24), "atkinson")
    comparison = ExhaustiveComparison(plan, rate_model)
    assert compute_excess_rd_costs(image, plan, comparison, rate_model, 40).max() < 0.05


@pytest.mark.parametrize("contrast", [1, 0.2], ids=["sparse palette", "dense palette"])
def test_candidate_comparison_nearly_always_finds_lowest_cost(contrast):
    photo = (contrast * make_photo(90, 60)).astype(np.uint8)
    plan = build_plan(fit_packed_palette(photo, 200))
    rd_lambda = 5 * contrast**2
    pixels, comparison = pack_pixels(photo), CandidateComparison(plan)
    assert comparison.try_subdividing_grid(build_histogram(pixels))
    excess_costs = compute_excess_rd_costs(pixels, plan, comparison, RateModel.PAETH, rd_lambda)
    assert (excess_costs > 0.05).mean() < 0.05
    assert excess_costs.mean() < 0.05 * rd_lambda


@pytest.mark.parametrize("method", TILES)
def test_threshold_tile_contains_each_rank_once(method):
    tile = TILES[method]()
    assert sorted(tile.reshape(-1)) == list(range(tile.size))


@pytest.mark.parametrize("method", DITHER_METHODS)
def test_dithering_preserves_local_mean_of_gradient(method):
    ramp = make_gray_ramp(512)
    output = quantize(ramp, palette="gray4", dither_method=method).to_array()[..., 0]
    actual, expected = (image.reshape(64, -1, 16).mean(axis=(0, 2)) for image in (output, ramp))
    # Atkinson discards a quarter of the error by design.
    assert np.abs(actual - expected).max() < (12 if method == "atkinson" else 3)


@pytest.mark.parametrize(
    ("mix", "white_fraction"), [(None, 0.5), ("encoded", 0.5), ("linear", 0.216)]
)
@pytest.mark.parametrize("method", ["floyd-steinberg", "sierra-lite", "bayer", "blue-noise"])
def test_dither_mix_sets_white_fraction_of_mid_gray(method, mix, white_fraction):
    image = make_solid_image((128,) * 3, 128, 128)
    result = quantize(image, palette="bw", dither_method=method, dither_mix=mix)
    assert result.palette.shares[1] == pytest.approx(white_fraction, abs=0.015)


@pytest.mark.parametrize("size", [(1, 20_000), (20_000, 1), (5000, 16), (16, 5000)])
def test_dithering_preserves_mean_at_extreme_aspect_ratios(size):
    result = quantize(make_solid_image((64,) * 3, *size), palette="bw", dither=True)
    assert result.indices.shape == size[::-1]
    assert result.to_array().mean() == pytest.approx(64, abs=6)


@pytest.mark.parametrize("method", DITHER_METHODS)
@pytest.mark.parametrize("color_count", [6, 16])
def test_flat_regions_around_text_are_not_dithered(method, color_count):
    logo = to_rgba(SAMPLES / "logo.png")
    output = to_rgba(quantize(logo, color_count, dither_method=method).to_array())
    for flat_color in ((255, 255, 255, 255), (0x1D, 0x35, 0x57, 255)):
        assert find_distinct_colors(output[(logo == flat_color).all(axis=2)]) == {flat_color}


@pytest.mark.parametrize("method", DITHER_METHODS)
def test_out_of_gamut_color_does_not_bleed(method):
    def measure_red_fraction_outside_corner(corner_color):
        image = make_solid_image((100, 100, 100), 160, 160)
        image[:80, :80] = corner_color
        is_red = quantize(image, palette="#000,#fff,#700", dither_method=method).indices == 2
        return is_red[:80, 84:100].mean() + is_red[84:100, :80].mean()

    baseline_fraction = measure_red_fraction_outside_corner((100, 100, 100))
    assert measure_red_fraction_outside_corner((255, 0, 0)) < baseline_fraction + 0.1


@pytest.mark.parametrize("method", TILES)
def test_ordered_dithering_of_gray_uses_no_chromatic_entry(method):
    image = make_solid_image((100,) * 3, 99, 99)
    result = quantize(image, palette="#000,#fff,#700", dither_method=method)
    assert 2 not in result.indices


def test_dithered_alpha_gradient_has_no_dark_fringe():
    image = make_solid_image((255, 240, 200, 0), 256, 64)
    image[..., 3] = make_gray_ramp()
    image[:20, :, :3] = make_photo(256, 20)
    output = quantize(image, 32, dither=True).to_array()[24:] / 1.0
    on_white = 255 + (output[..., :3] - 255) * output[..., 3:] / 255
    assert on_white[..., 0].min() > 225


def test_higher_dither_strength_changes_more_pixels():
    undithered_indices = quantize(make_gray_ramp(), palette="bw").indices

    def count_changed_pixels(strength):
        indices = quantize(make_gray_ramp(), palette="bw", dither_strength=strength).indices
        return (indices != undithered_indices).sum()

    assert 0 == count_changed_pixels(0) < count_changed_pixels(0.5) < count_changed_pixels(1)


@pytest.mark.parametrize("options", [{}, {"dither": True}, {"dither_method": "bayer"}], ids=str)
def test_output_is_independent_of_thread_count(options):
    source = encode_image(make_photo(1900, 1200), compress_level=1)
    outputs = set()
    for thread_count in (1, 4):
        with limit_threads(thread_count):
            outputs.add(quantize(source, 20, **options).to_bytes())
    assert len(outputs) == 1


def test_lambda_factors_are_randomized_to_prevent_streaks():
    factors = compute_lambda_factors(pack_pixels(make_solid_image((90, 90, 90), 64, 64))[None])
    assert factors.max() > 3 * factors.min()


def test_flat_border_does_not_make_image_sparse():
    palette = make_random_palette()
    image = pack_pixels(make_noise(63, 4096))
    image[:, :2] = palette[0]
    assert not is_sparse(image[None], build_plan(palette))


def test_tile_borders_have_no_seams():
    ramp = np.linspace(60, 180, 768)[None, :, None] + np.linspace(0, 60, 256)[:, None, None]
    noise = np.random.default_rng(0).normal(0, 2, (256, 768, 3))
    pixels = (ramp * (1, 0.8, 0.6) + noise).round().astype(np.uint8)
    result = quantize(pixels, 64, dither=True)
    assert result.stats.bit_price > 0  # Only diffusion with a rate model uses tiles.
    errors = result.to_array() - pixels.astype(float)
    for axes, period in (((0, 2), 192), ((1, 2), 64)):
        for profile in (errors.mean(axes), np.abs(errors).mean(axes)):
            assert np.abs(profile[period::period] - profile.mean()).max() < 3.5 * profile.std()


def test_dense_palette_with_distant_entries_is_dithered_as_accurately_as_exhaustively(monkeypatch):
    image = make_photo(400, 300) // 12
    options = {"colors": 256, "dither": True, "keep": ["#fff", "#f00", "#00f"]}
    psnr = quantize(image, **options).stats.psnr
    monkeypatch.setattr("quantize.engine.dither.ditherer._MIN_CANDIDATE_ENTRIES", 257)
    assert psnr > quantize(image, **options).stats.psnr - 0.3
