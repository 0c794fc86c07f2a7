"""The SSIMULACRA2 implementation, and the conditions for reporting a result as lossless."""

import csv
from pathlib import Path

import numpy as np
import pytest
from images import (
    build_raw_png,
    encode_animation,
    encode_image,
    make_few_color_image,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    to_rgba,
)
from profiles import DISPLAY_P3
from reference_score import compute_indexed_score, compute_reference_score
from scipy.signal import convolve2d

from quantize import TargetError, quantize
from quantize.color.pixels import pack_pixels
from quantize.engine.blur import Blur, build_gaussian_taps
from quantize.engine.metrics.ssimulacra2 import compute_ssimulacra2
from quantize.model.stats import format_score

SCORES_DIRECTORY = Path(__file__).with_name("scores")
# Rows of (original, distorted, score), scored by Cloudinary's ssimulacra2, version 2.1.
UPSTREAM_SCORES = list(csv.reader((SCORES_DIRECTORY / "scores.csv").read_text().splitlines()))
assert UPSTREAM_SCORES, "scores.csv is empty"


def compute_score(original, distorted):
    return compute_ssimulacra2(pack_pixels(to_rgba(original)), pack_pixels(to_rgba(distorted)))


@pytest.mark.parametrize(("original_name", "distorted_name", "expected"), UPSTREAM_SCORES)
def test_scores_match_upstream_implementation(original_name, distorted_name, expected):
    paths = SCORES_DIRECTORY / original_name, SCORES_DIRECTORY / distorted_name
    upstream, intended = (compute_indexed_score(*paths, is_upstream) for is_upstream in (1, 0))
    assert upstream == pytest.approx(float(expected), abs=0.1)
    assert compute_score(*paths) == pytest.approx(min(float(expected), intended), abs=0.1)


def make_sparse_image():
    """Return two small photos on a flat background, so that scoring skips most columns."""
    image = make_solid_image((250, 250, 250), 701, 405)
    image[30:50, 100:130] = make_photo(30, 20)
    image[190:200, -9:] = make_photo(9, 10)
    return image


@pytest.mark.parametrize(
    "image",
    [
        make_photo(601, 403),
        make_photo(8, 8),
        make_photo(15, 300),
        make_photo(127, 128),
        make_icon(),
        make_sparse_image(),
    ],
    ids=np.shape,
)
@pytest.mark.parametrize("options", [{"colors": 4}, {"colors": 40, "dither": True}], ids=str)
def test_optimized_score_matches_reference(image, options):
    result = quantize(image, **options)
    expected = compute_reference_score(image, result.to_bytes())
    assert result.score == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    "image", [make_photo(), make_icon(), make_noise(1, 1), make_noise(300, 3, 4)], ids=np.shape
)
def test_only_identical_pixels_score_100(image):
    copy = to_rgba(image)
    assert compute_score(image, copy) == 100
    copy[len(copy) // 2, copy.shape[1] // 2, 2] ^= 1
    assert compute_score(image, copy) < 100


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("size", [(9, 9), (40, 33), (9000, 12)])
def test_blur_matches_2d_convolution(stride, size):
    planes = make_noise(*size).transpose(2, 0, 1).astype("f4")
    taps = build_gaussian_taps(1.6, 4)
    kernel = np.outer(taps, taps)
    expected = [convolve2d(plane, kernel, "valid")[::stride, ::stride] for plane in planes]
    assert np.allclose(Blur(taps, stride)(planes), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (np.full((9, 9), 300, np.uint16), {}),
        (encode_image(np.arange(9, dtype=np.uint16).reshape(3, 3)), {}),
        (encode_image(np.arange(9, dtype=np.uint16).reshape(3, 3), "TIFF"), {}),
        (build_raw_png(1, 16, 2, [bytes(range(6))]), {}),
        (make_photo(), {"resize": "2x2"}),
        (make_solid_image((9, 9, 9, 0)), {}),
        (encode_image(make_solid_image((9, 9, 9, 0))), {}),
        ([make_solid_image((9, 9, 9, 99)), make_solid_image((9, 9, 9, 0))], {}),
        (encode_animation([make_solid_image((9, 9, 9, 99)), make_solid_image((9, 9, 9, 0))]), {}),
        (make_solid_image((9, 9, 9, 99)), {"background": "red"}),
        (make_solid_image((0, 0, 0)), {"palette": "bw", "recolor": "red,blue"}),
    ],
    ids=range(11),
)
def test_pixels_altered_outside_quantization_are_not_reported_lossless(image, options):
    stats = quantize(image, **options).stats
    assert stats.psnr is None
    assert stats.lossless is False
    assert stats.fidelity == "no palette error"


def test_no_op_background_and_resize_are_reported_lossless():
    result = quantize(encode_image(make_few_color_image(9)), background="red", resize="999x")
    assert result.stats.fidelity == "lossless"


def test_color_converted_input_scores_below_100():
    source = encode_image(np.uint8([[[255, 0, 0], [250, 0, 0]]] * 2), icc_profile=DISPLAY_P3)
    assert 99.9 < quantize(source).score < 100
    assert 99.9 < quantize(source, max_size=999).stats.score < 100
    with pytest.raises(TargetError, match=r"the best is 99\.9"):
        quantize(source, quality=100)


@pytest.mark.parametrize(("score", "expected"), [(100, "100.0"), (99.97, "99.9"), (79.96, "80.0")])
def test_format_score_does_not_round_up_to_100(score, expected):
    assert format_score(score) == expected
