"""Property tests of the documented guarantees. Derandomized, so runs are reproducible."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st
from images import (
    find_distinct_colors,
    make_few_color_image,
    make_gray_ramp,
    make_icon,
    make_noise,
    make_photo,
    open_image,
    to_rgba,
)

from quantize import OutputError, Palette, TargetError, quantize
from quantize.engine import tuning

PROPERTY_SETTINGS = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
COLOR_COUNTS = [2, 3, 5, 16, 17, 50, 255, 256]

side_lengths = st.integers(1, 48)
seeds = st.integers(0, 99)
opaque_images = st.one_of(
    st.builds(make_photo, side_lengths, side_lengths),
    st.builds(make_noise, side_lengths, side_lengths, seed=seeds),
    st.builds(make_gray_ramp, st.integers(5, 48), side_lengths),
)
images = st.one_of(
    opaque_images,
    st.builds(make_noise, side_lengths, side_lengths, st.just(4), seeds),
    st.just(make_icon()[::2, ::2]),
)
color_counts = st.sampled_from(COLOR_COUNTS)
palette_names = st.sampled_from(["bw", "gray16", "gameboy", "pico8", "epaper7", "websafe"])
formats = st.sampled_from(["png", "gif", "webp", "tiff", "bmp"])
dither_methods = st.sampled_from(
    ["floyd-steinberg", "atkinson", "sierra-lite", "bayer", "blue-noise"]
)


def build_options_strategy(**strategies):
    """Return a strategy for dictionaries with any subset of the keys of `strategies`."""
    return st.fixed_dictionaries({}, optional=strategies)


fit_options = build_options_strategy(
    space=st.just("rgb"),
    effort=st.sampled_from(["fast", "max"]),
    init=st.sampled_from(["random", "partition"]),
    sample=st.sampled_from([3, 200, "all"]),
    seed=seeds,
)
dither_options = st.one_of(
    build_options_strategy(dither=st.booleans()),
    build_options_strategy(
        dither_method=dither_methods,
        dither_strength=st.sampled_from([0, 0.4, 1]),
        dither_mix=st.sampled_from(["encoded", "linear"]),
    ),
)
combined_options = st.builds(lambda fit, dither: fit | dither, fit_options, dither_options)


def quantize_if_supported(image, color_count, format, **options):
    """Quantize `image`. For BMP with transparency, assert OutputError and discard the example."""
    if format == "bmp" and to_rgba(image)[..., 3].min() < 255:
        with pytest.raises(OutputError, match="transparency"):
            quantize(image, color_count, format=format, **options)
        reject()
    return quantize(image, color_count, format=format, **options)


def quantize_baselines(image, max_color_count, format, **options):
    """Return the results without a target at each of COLOR_COUNTS up to `max_color_count`."""
    counts = COLOR_COUNTS[: COLOR_COUNTS.index(max_color_count) + 1]
    return [quantize(image, count, format=format, **options) for count in counts]


@PROPERTY_SETTINGS
@given(images, color_counts, combined_options, formats)
def test_output_decodes_to_result_and_is_deterministic(image, color_count, options, format):
    result = quantize_if_supported(image, color_count, format, **options)
    assert len(set(result.palette)) == len(result.palette) <= color_count
    assert min(result.counts) > 0
    assert np.array_equal(to_rgba(result.to_bytes()), to_rgba(result.to_array()))
    assert result.stats.output_bytes == len(result.to_bytes())
    assert result.to_bytes() == quantize(image, color_count, format=format, **options).to_bytes()


@PROPERTY_SETTINGS
@given(color_counts, st.sampled_from([3, 4]), seeds, combined_options, st.sampled_from([None, 100]))
def test_image_within_color_limit_is_unchanged(color_count, channel_count, seed, options, quality):
    image = make_few_color_image(color_count, channels=channel_count, seed=seed)
    result = quantize(image, color_count, quality=quality, **options)
    assert np.array_equal(to_rgba(result.to_bytes()), to_rgba(image))
    assert result.stats.psnr is None
    assert result.score == 100


@PROPERTY_SETTINGS
@given(images, color_counts, combined_options)
def test_alpha_0_and_255_are_preserved(image, color_count, options):
    input_alpha = to_rgba(image)[..., 3]
    output_alpha = to_rgba(quantize(image, color_count, **options).to_array())[..., 3]
    assert (output_alpha[input_alpha == 0] == 0).all()
    assert (output_alpha[input_alpha == 255] == 255).all()


@PROPERTY_SETTINGS
@given(opaque_images, palette_names, combined_options, st.sampled_from(["png", "bmp"]))
def test_fixed_palette_and_exact_matches_are_preserved(image, palette_name, options, format):
    palette = Palette.load(palette_name)
    image = to_rgba(image)
    image[0, 0] = palette.rgba[-1]
    result = quantize(image, palette=palette_name, format=format, **options)
    assert result.palette == palette
    assert result.indices[0, 0] == len(palette) - 1
    assert np.array_equal(np.asarray(open_image(result.to_bytes()), np.uint8), result.indices)


@PROPERTY_SETTINGS
@given(images, color_counts, combined_options, st.sampled_from([None, "565", "444"]))
def test_keep_color_is_first_entry_and_bits_restricts_levels(image, color_count, options, bits):
    palette = quantize(image, max(color_count, 3), keep="lime", bits=bits, **options).palette
    assert palette.hex[0] == "#00ff00"
    for levels, bit_depth in zip(palette.rgba.T[:3], map(int, bits or "888"), strict=True):
        assert set(levels) <= set(np.rint(np.linspace(0, 255, 2**bit_depth)))


@PROPERTY_SETTINGS
@given(images, combined_options, st.integers(1, 255))
def test_alpha_threshold_binarizes_every_pixel(image, options, threshold):
    output = to_rgba(quantize(image, alpha_threshold=threshold, **options).to_array())
    assert np.array_equal(output[..., 3], 255 * (to_rgba(image)[..., 3] >= threshold))


@settings(PROPERTY_SETTINGS, max_examples=30)
@given(images, color_counts, dither_options, formats, st.integers(0, 95))
def test_quality_is_met_unless_unreachable(image, color_count, options, format, quality):
    try:
        result = quantize_if_supported(image, color_count, format, quality=quality, **options)
    except TargetError:
        baselines = quantize_baselines(image, color_count, format, **options)
        assert max(baseline.score for baseline in baselines) < quality
        reject()  # Only examples that meet the target count toward max_examples.
    assert result.score >= quality
    assert len(find_distinct_colors(to_rgba(result.to_bytes()))) <= color_count


@settings(PROPERTY_SETTINGS, max_examples=30)
@given(images, color_counts, dither_options, formats, st.integers(100, 3000))
def test_max_size_is_met_unless_unreachable(image, color_count, options, format, max_size):
    try:
        result = quantize_if_supported(image, color_count, format, max_size=max_size, **options)
    except TargetError:
        *smaller_baselines, baseline = quantize_baselines(image, color_count, format, **options)
        assert len(baseline.to_bytes()) > max_size
        # A smaller palette may fit in max_size only with a score that the search must reject.
        min_score = min(tuning.MIN_SCORE, baseline.score - tuning.MAX_SCORE_LOSS)
        for candidate in smaller_baselines:
            assert len(candidate.to_bytes()) > max_size or candidate.score < min_score
        reject()  # Only examples that meet the target count toward max_examples.
    assert len(result.to_bytes()) <= max_size
    assert len(find_distinct_colors(to_rgba(result.to_bytes()))) <= color_count
