"""The parameters and strategies that the policy chooses, as tables."""

import numpy as np
import pytest
from images import make_few_color_image, make_noise, make_photo, make_screenshot, make_solid_image

from quantize import quantize
from quantize.api.validation import validate_options
from quantize.context import EncodeJob, build_context
from quantize.encoder import Encoder
from quantize.engine import tuning
from quantize.formats.reading.sequences import read_sequence
from quantize.formats.writing.formats import FORMATS
from quantize.model.methods import RateModel
from quantize.model.params import DitherParams, FineTuning
from quantize.model.settings import resolve_settings
from quantize.policy.params import choose_params
from quantize.policy.strategies import append_refine_pass, list_strategies

PAETH = RateModel.PAETH
RUNS = RateModel.RUNS
FULL_STRENGTH = (1, 1, 1, 1)
PLAIN = DitherParams("sierra-lite", "perceptual", tuning.DIFFUSION_STRENGTH, is_clamped=False)
MILD = PLAIN._replace(rate_model=PAETH, rd_lambda=tuning.MILD_LAMBDA)
COARSE = DitherParams("sierra-lite", "encoded", FULL_STRENGTH, is_clamped=True)

IMAGES = {
    "photo": lambda: [make_photo()],
    "medium photo": lambda: [make_photo(450, 300)],
    "large photo": lambda: [make_photo(1500, 1000)],
    "photo with margin": lambda: [
        np.pad(np.dstack([make_photo(), np.full((100, 150), 255, np.uint8)]), [[99], [99], [0]])
    ],
    "animation": lambda: [make_photo(), make_photo()[::-1]],
    "screenshot": lambda: [make_screenshot()],
    "exact": lambda: [make_few_color_image(9)],
    "transparent": lambda: [make_solid_image((0, 0, 0, 0))],
}


def build_test_context(image_name, options, is_video=False):
    settings = resolve_settings(validate_options(options))
    raster = read_sequence(IMAGES[image_name](), None, 10**8).with_source(is_video=is_video)
    return build_context(raster, EncodeJob(settings, FORMATS[settings.format or "png"]))


@pytest.mark.parametrize(
    ("image_name", "options", "expected"),
    [
        ("photo", {"dither": None}, None),
        ("photo", {"dither": False}, None),
        ("exact", {}, None),
        ("transparent", {}, None),
        ("photo", {}, MILD),
        ("photo with margin", {}, MILD),
        ("photo", {"dither_method": "sierra-lite"}, MILD),
        ("photo", {"dither_method": "atkinson"}, PLAIN._replace(method="atkinson")),
        ("photo", {"effort": "max"}, MILD._replace(is_refined=True)),
        ("photo", {"effort": "max", "colors": 2}, COARSE),
        ("photo", {"effort": "max", "palette": "gray16"}, PLAIN),
        (
            "photo",
            {"effort": "max", "dither_method": "atkinson"},
            PLAIN._replace(method="atkinson"),
        ),
        ("photo", {"effort": "fast"}, PLAIN),
        ("photo", {"dither_mix": "linear"}, PLAIN._replace(space="linear")),
        ("photo", {"format": "bmp"}, PLAIN),
        ("photo", {"format": "gif"}, PLAIN),
        ("photo", {"palette": "gray256", "colors": 256}, PLAIN),
        ("photo", {"colors": 32}, PLAIN),
        ("large photo", {}, PLAIN),
        ("animation", {}, PLAIN),
        ("screenshot", {}, PLAIN),
        ("photo", {"colors": 8}, COARSE._replace(strength=tuning.DIFFUSION_STRENGTH_FEW_FITTED)),
        ("photo", {"bits": 111}, COARSE._replace(strength=tuning.DIFFUSION_STRENGTH_FEW_FITTED)),
        ("photo", {"colors": 2}, COARSE),
        ("photo", {"palette": "pico8"}, COARSE),
        ("photo", {"palette": "gray16"}, PLAIN),
        ("photo", {"dither_strength": 0.5, "colors": 2}, COARSE._replace(strength=(0.5,) * 4)),
        ("photo", {"space": "rgb", "colors": 2}, COARSE._replace(space="rgb")),
        (
            "photo",
            {"space": "rgb", "colors": 32},
            PLAIN._replace(space="rgb", strength=(0.8, 0.8, 0.8, 0.7)),
        ),
        (
            "photo",
            {"dither_method": "bayer"},
            DitherParams("bayer", "perceptual", FULL_STRENGTH, True),
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict | str) else "",
)
def test_dither_params(image_name, options, expected):
    context = build_test_context(image_name, {"colors": 64, "dither": True, **options})
    assert choose_params(context).dither == expected


def describe_strategies(strategies):
    all_params = [strategy.build_params(strategy.start) for strategy in strategies]
    return [
        params.dither.rate_model if params.dither else "lzw" if params.lzw else "nearest"
        for params in all_params
    ]


@pytest.mark.parametrize(
    ("image_name", "options", "expected_primary", "expected_fallback"),
    [
        ("medium photo", {}, [PAETH], ["nearest"]),
        ("medium photo", {"colors": 16}, [PAETH, RUNS], ["nearest"]),
        ("medium photo", {"format": "webp"}, [RUNS], ["nearest"]),
        ("medium photo", {"format": "gif"}, ["lzw"], ["nearest"]),
        ("medium photo", {"format": "gif", "palette": "pico8"}, ["nearest", None], [RUNS]),
        ("medium photo", {"format": "gif", "palette": "gameboy"}, [RUNS], ["nearest"]),
        ("medium photo", {"format": "gif", "dither_method": "atkinson"}, [RUNS], []),
        ("medium photo", {"palette": "websafe"}, [RUNS, PAETH], ["nearest"]),
        ("medium photo", {"format": "bmp"}, ["nearest", None], []),
        ("medium photo", {"dither": False}, ["nearest"], []),
        ("photo", {}, [PAETH, RUNS, "nearest"], []),
        ("photo", {"effort": "fast"}, ["nearest"], [PAETH]),
        ("screenshot", {}, ["nearest"], [RUNS]),
        ("screenshot", {"dither": True}, [PAETH, RUNS], []),
    ],
    ids=str,
)
def test_strategies(image_name, options, expected_primary, expected_fallback):
    context = build_test_context(image_name, {"quality": 70, **options})
    strategies = list_strategies(context, context.settings.target)
    assert describe_strategies(strategies.primary) == expected_primary
    assert describe_strategies(strategies.fallback) == expected_fallback


def test_video_gets_256_entries_and_is_denoised_unless_it_is_lzw_coded():
    params = choose_params(build_test_context("animation", {"format": "gif"}, is_video=True))
    assert (params.color_count, params.denoise_threshold) == (255, 0)
    assert params.lzw
    for options in ({"format": "webp"}, {"format": "gif", "dither": True}):
        params = choose_params(build_test_context("animation", options, is_video=True))
        assert (params.color_count, params.denoise_threshold) == (255, tuning.DENOISE_THRESHOLD)
        assert not params.lzw


def test_result_depends_only_on_params_and_not_on_earlier_calls():
    context = build_test_context("photo", {"quality": 70})
    strategy = list_strategies(context, context.settings.target).primary[0]
    assert strategy.fine_tuning is FineTuning.REFINEMENT
    sequence = [strategy.build_params(30), strategy.build_params(20)]
    for lambda_scale in (1, 2, 0.1):
        sequence.append(append_refine_pass(context, sequence[-1], lambda_scale, lambda_scale == 1))
    *earlier_passes, last_pass = sequence[-1].refine_passes
    partial_pass = last_pass._replace(row_range=(0, 40))
    sequence += [sequence[-1]._replace(refine_passes=(*earlier_passes, partial_pass)), sequence[2]]
    encoder = Encoder(context)
    files = [encoder.encode_image(params).file for params in sequence]
    assert files == [Encoder(context).encode_image(params).file for params in sequence]
    assert len(set(files)) == len(sequence) - 1


@pytest.mark.parametrize("colors", [8, 64])
def test_default_dither_method_is_sierra_lite(colors):
    expected = quantize(make_photo(), colors, dither_method="sierra-lite").to_bytes()
    assert quantize(make_photo(), colors, dither=True).to_bytes() == expected


def test_uncompressed_format_has_no_bit_price():
    assert quantize(make_photo(), 64, dither=True).stats.bit_price > 0
    assert quantize(make_photo(), 64, dither=True, format="bmp").stats.bit_price == 0


@pytest.mark.parametrize("sample", [None, "all"])
def test_grainy_artwork_is_not_dithered_whatever_its_color_count(sample):
    pixels = make_noise(800, 700) // 128 + np.uint8(40)
    pixels[:100, :120] = make_noise(120, 100, seed=1)
    assert quantize(pixels, quality=50, sample=sample).stats.dither is None
