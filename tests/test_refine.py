"""Refinement: comparisons with reference implementations, and the invariants it preserves."""

import numpy as np
import pytest
from images import find_distinct_colors, make_icon, make_photo, make_solid_image
from scipy.ndimage import gaussian_filter

from quantize import quantize
from quantize.color.pixels import pack_pixels
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.matching import Matcher
from quantize.engine.paeth import compute_residuals, predict_paeth
from quantize.engine.refine.index_pass import IndexPass, Patch
from quantize.engine.refine.rates import Neighbors, build_paeth_cost
from quantize.parallel import limit_threads

REFINEMENT_OPTIONS = [
    {"quality": 60, "dither": True},
    {"max_size": 12_000, "dither": True, "format": "gif"},
    {"dither": True, "effort": "max"},
]


def test_paeth_predictor_matches_png_specification():
    levels = [0, 1, 2, 3, 7, 100, 101, 128, 254, 255]
    left, up, up_left = np.array(np.meshgrid(levels, levels, levels), np.int16).reshape(3, -1)
    expected = [
        min((a, b, c), key=lambda value: abs(a + b - c - value))
        for a, b, c in zip(left, up, up_left, strict=True)
    ]
    assert predict_paeth(left, up, up_left).tolist() == expected


def test_paeth_cost_matches_change_in_total_bits():
    indices = quantize(make_photo(20, 20), 12).indices
    residual_counts = np.bincount(compute_residuals(indices, slice(0, 20)).ravel(), minlength=256)
    residual_bits = -np.log2(residual_counts + 0.1)
    neighbors = Neighbors(*indices[4:7, 8:11].astype(np.int16).reshape(9, 1))
    costs = build_paeth_cost([indices])(np.arange(12, dtype=np.int16)[:, None], neighbors)[:, 0]
    total_bits = []
    for candidate in range(12):
        modified = indices.copy()
        modified[5, 9] = candidate
        total_bits.append(residual_bits[compute_residuals(modified, slice(0, 20))].sum())
    assert costs - costs[0] == pytest.approx(np.array(total_bits) - total_bits[0], abs=1e-3)


def test_index_passes_converge_to_local_minimum_of_distortion():
    pixels = pack_pixels(make_photo(30, 24))
    space = SPACES["perceptual"]
    colors = [
        [38, 11, 5],
        [87, 26, 13],
        [163, 60, 28],
        [184, 102, 55],
        [210, 143, 90],
        [233, 198, 165],
    ]
    palette = pack_pixels(np.uint8(colors))
    direct_weights = np.array(tuning.TARGET_DISTORTION.direct[:3])[:, None, None]

    def compute_distortion(indices):
        errors = space.to_points(palette[indices].ravel()) - space.to_points(pixels.ravel())
        errors = errors.reshape(3, 24, 30).astype(float)
        blurred_errors = gaussian_filter(
            errors, tuning.DISTORTION_BLUR_SIGMA, mode="constant", radius=4, axes=(1, 2)
        )
        return (errors * (direct_weights * errors + blurred_errors)).sum()

    index_pass = IndexPass(palette, space, tuning.TARGET_DISTORTION, None, 0, is_exhaustive=True)
    indices = Matcher(palette, space).map_to_indices(pixels)
    distortions = [compute_distortion(indices)]
    for _ in range(8):
        patch = Patch(
            pixels, indices, np.ones((24, 30), "f4"), np.zeros((24, 30), bool), np.s_[0:24, 0:30]
        )
        indices = index_pass.refine_patch(patch)[0]
        distortions.append(compute_distortion(indices))
    assert distortions == sorted(distortions, reverse=True)
    assert distortions[-1] < 0.95 * distortions[0]
    for pixel_index, entry_index in zip(range(0, 720, 5), np.resize(range(6), 144), strict=True):
        modified = indices.copy()
        modified.flat[pixel_index] = entry_index
        assert compute_distortion(modified) > 0.9995 * distortions[-1]


def make_web_page():
    """Return a white image with a blue header and a photo."""
    image = make_solid_image((255, 255, 255), 300, 200)
    image[:30] = (24, 119, 242)
    image[40:, 20:280] = make_photo(260, 160)
    return image


@pytest.mark.parametrize("options", REFINEMENT_OPTIONS, ids=str)
def test_refinement_preserves_flat_regions_grayscale_and_keep_colors(options):
    result = quantize(make_web_page(), 64, keep="lime", **options)
    assert result.stats.dither == ("sierra-lite" if options.get("format") == "gif" else "refined")
    assert result.palette.hex[0] == "#00ff00"
    assert find_distinct_colors(result.to_array()[:30]) == {(24, 119, 242)}
    assert find_distinct_colors(result.to_array()[30:, :20]) == {(255, 255, 255)}
    grayscale_result = quantize(make_web_page()[..., 0], 40, **options)
    assert np.ptp(grayscale_result.palette.colors, axis=1).max() == 0


@pytest.mark.parametrize("options", REFINEMENT_OPTIONS[::2], ids=str)
def test_refinement_preserves_alpha_0_and_255(options):
    input_alpha = make_icon()[..., 3]
    output_alpha = quantize(make_icon(), 48, **options).to_array()[..., 3]
    assert set(output_alpha[input_alpha == 0]) == {0}
    assert set(output_alpha[input_alpha == 255]) == {255}


def test_error_is_uniform_across_3x3_lattice_phases():
    image = make_photo(300, 201, "rocket.jpg")
    errors = np.abs(quantize(image, quality=55).to_array() / 1.0 - image).sum(axis=2)
    phase_errors = errors.reshape(67, 3, 100, 3).mean(axis=(0, 2))
    assert np.ptp(phase_errors) < 0.08 * phase_errors.mean()


def test_max_effort_improves_dithered_score():
    image = make_photo(300, 200)
    baseline_score = quantize(image, 32, dither=True).score
    assert quantize(image, 32, dither=True, effort="max").score > baseline_score + 2


def test_refined_output_is_independent_of_thread_count():
    outputs = set()
    for thread_count in (1, 4):
        with limit_threads(thread_count):
            outputs.add(quantize(make_photo(600, 600), quality=50).to_bytes())
    assert len(outputs) == 1
