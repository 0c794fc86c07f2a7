"""Rate control: the `quality` and `max_size` targets."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from images import (
    SAMPLES,
    make_few_color_image,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    open_image,
    to_rgba,
    write_image,
)
from PIL import Image, ImageDraw, ImageFilter
from reference_artifacts import measure_excess
from reference_score import compute_reference_score

from quantize import TargetError, quantize, quantize_files
from quantize.api.validation import validate_options
from quantize.model.params import SearchRange
from quantize.rate_control import search
from quantize.rate_control.root_finding import find_root


@pytest.mark.parametrize("format", ["png", "gif", "webp"])
@pytest.mark.parametrize("quality", [30, 60, 80])
def test_quality_is_met_within_2_points(format, quality):
    image = make_photo(300, 200)
    result = quantize(image, quality=quality, format=format)
    assert quality - 0.05 <= compute_reference_score(image, result.to_bytes()) < quality + 2
    assert result.stats.score == result.score


def test_quality_output_is_smaller_than_baseline_at_same_score():
    baseline = quantize(SAMPLES / "coffee.jpg", 64, dither_method="floyd-steinberg")
    result = quantize(SAMPLES / "coffee.jpg", quality=baseline.score)
    assert len(result.to_bytes()) < 0.75 * len(baseline.to_bytes())


def test_refined_trial_supersedes_initial_trial_that_meets_quality(monkeypatch):
    image = Image.open(SAMPLES / "coffee.jpg").resize((420, 280))
    initial_trials = []

    def start_at_64_colors(trials, start):
        margin = trials.run_trial(trials.strategy.build_params(64), exact_below=1)
        initial_trials.append(trials.get_closest_candidate())
        return 64, margin

    monkeypatch.setattr(search, "find_coarse_root", start_at_64_colors)
    quantize(image, quality=60)
    result = quantize(image, quality=min(initial_trials[0].scores.values()) - 1e-6)
    assert len(result.to_bytes()) < 0.9 * len(initial_trials[0].file)


def test_large_image_searched_on_tiles_meets_target_on_full_image():
    image = np.tile(make_photo(600, 400), (2, 3, 1))
    assert 60 <= quantize(image, quality=60).score < 62
    result = quantize(make_photo(1500, 1000), max_size=200_000)
    assert 0.85 * 200_000 < len(result.to_bytes()) <= 200_000


@pytest.mark.parametrize("format", ["png", "gif", "webp", "tiff"])
@pytest.mark.parametrize(("max_size", "resize"), [(5000, "auto"), (12_000, None), (25_000, None)])
def test_output_is_85_to_100_percent_of_max_size(format, max_size, resize):
    result = quantize(make_photo(300, 200), max_size=max_size, format=format, resize=resize)
    assert 0.85 * max_size < len(result.to_bytes()) <= max_size


def test_text_image_uses_over_96_percent_of_max_size():
    """Text has the largest gap between the fast size estimate and the final compression."""
    image = Image.new("RGB", (700, 500), "white")
    lines = np.random.default_rng(0).choice(["palette", "of", "colors", "Quick", "2048"], (30, 18))
    for line_index, words in enumerate(lines):
        color = ("navy", "darkred", "green", "black", "purple")[line_index % 5]
        ImageDraw.Draw(image).text((4, 16 * line_index), " ".join(words), color, font_size=14)
    max_sizes = [len(quantize(image, color_count).to_bytes()) for color_count in (24, 32, 48)]
    size_ratios = [len(quantize(image, max_size=size).to_bytes()) / size for size in max_sizes]
    assert np.mean(size_ratios) > 0.96


def test_save_in_another_format_respects_max_size():
    quantize(make_photo(300, 200), max_size=9000).save("out.gif")
    assert os.path.getsize("out.gif") <= 9000


@pytest.mark.parametrize(
    ("text", "expected_bytes"),
    [
        ("60kB", 60_000),
        ("60 KB", 60_000),
        ("2KiB", 2048),
        ("1.5mb", 1_500_000),
        ("70 b", 70),
        ("70", 70),
    ],
)
def test_max_size_parses_unit_suffixes(text, expected_bytes):
    assert validate_options({"max_size": text}).max_size == expected_bytes


def test_target_respects_colors_and_dither_options():
    assert len(quantize(make_photo(), 12, max_size="1MB").palette) <= 12
    assert quantize(make_photo(), quality=60, dither=False).stats.dither is None
    assert quantize(make_photo(), quality=60, dither_method="bayer").stats.dither == "bayer"


@pytest.mark.parametrize("options", [{"quality": 100}, {"max_size": "1MB"}], ids=str)
def test_few_color_image_is_unchanged_when_target_allows(options):
    image = make_few_color_image(40)
    assert (quantize(image, **options).to_array() == image).all()


def test_unreachable_target_error_reports_best_result(cli):
    with pytest.raises(TargetError, match=r"the smallest is [\d,]+ bytes"):
        quantize(make_photo(), max_size=50)
    with pytest.raises(TargetError, match="at `quality` 70"):
        quantize(make_photo(), max_size=900, quality=70)
    write_image(Path("a.png"), make_photo())
    assert "the best is" in cli("a.png", "--quality", 99, status=1).stderr
    assert os.listdir() == ["a.png"]
    assert cli.run_json("a.png", "--quality", 99, "--skip-if-larger")[0]["status"] == "kept"
    assert Path("a-quantized.png").read_bytes() == Path("a.png").read_bytes()


def test_stats_report_score_and_selected_color_count(cli):
    write_image(Path("a.png"), make_photo())
    assert "SSIMULACRA2 7" in cli("a.png", "--quality", 70).stdout
    (record,) = cli.run_json("a.png", "--quality", 70, "-f")
    assert record["score"] >= 70
    assert record["colors"] == len(open_image("a-quantized.png").getpalette()) // 3


@pytest.mark.parametrize("suffix", ["png", "webp", "gif", "tiff"])
@pytest.mark.parametrize("image", [make_photo(), make_icon()], ids=["photo", "icon"])
def test_in_place_quality_is_idempotent(suffix, image):
    path = write_image(Path(f"a.{suffix}"), image, lossless=True)
    original_bytes = path.read_bytes()
    (first_outcome,) = quantize_files(path, in_place=True, quality=60)
    first_bytes = path.read_bytes()
    if suffix == "gif":  # In place, an input that already has a palette is not reduced further.
        assert first_outcome.status == "kept"
        assert first_bytes == original_bytes
    else:
        assert first_outcome.status == "ok"
        assert len(first_bytes) < len(original_bytes)
    (second_outcome,) = quantize_files(path, in_place=True, quality=60)
    assert second_outcome.status == "kept"
    assert path.read_bytes() == first_bytes


@pytest.mark.parametrize("target", [{"max_size": 1000}, {"quality": 90}], ids=str)
@pytest.mark.parametrize("format", ["png", "gif"])
def test_single_color_image_meets_target_with_one_entry(target, format):
    for image in (
        make_solid_image((0, 0, 0, 0)),
        make_solid_image((200, 0, 0)),
        make_solid_image((9, 9, 9), 1, 1),
    ):
        stats = quantize(image, format=format, **target).stats
        assert stats.colors == 1
        assert stats.psnr is None
        assert stats.dither is None


@pytest.mark.parametrize("file_name", ["logo.png", "spinner.gif"])
@pytest.mark.parametrize("color_count", [6, 16, 64])
def test_target_on_artwork_is_comparable_to_baseline(file_name, color_count, monkeypatch):
    path = SAMPLES / file_name
    baseline = quantize(path, color_count)
    baseline_size = len(baseline.to_bytes())
    assert quantize(path, max_size=baseline_size).score >= baseline.score - 2
    # The baseline is not held to the limits on local artifacts, so the search is not either.
    monkeypatch.setattr(search, "choose_limits", lambda context, target: None)
    assert len(quantize(path, quality=baseline.score).to_bytes()) <= 1.05 * baseline_size


def test_gif_quality_error_mentions_binary_alpha():
    with pytest.raises(TargetError, match="on/off alpha"):
        quantize(make_icon(), quality=90, format="gif")


@pytest.mark.parametrize(
    "options", [{"shared_palette": True}, {"keep": "lime"}, {"bits": 565}], ids=str
)
def test_in_place_quality_with_palette_constraint_is_idempotent(options):
    path = write_image(Path("a.png"), make_photo())
    (first_outcome,) = quantize_files(path, in_place=True, quality=50, **options)
    first_pixels = to_rgba(path)
    assert first_outcome.status == "ok"
    (second_outcome,) = quantize_files(path, in_place=True, quality=50, **options)
    assert second_outcome.status == "kept"
    assert np.array_equal(to_rgba(path), first_pixels)


@pytest.mark.parametrize("side_length", [16, 32, 64])
def test_small_icon_meets_quality(side_length, monkeypatch):
    image = np.asarray(Image.open(SAMPLES / "icon.png").resize((side_length, side_length)))
    output = quantize(image, quality=70).to_bytes()
    assert compute_reference_score(image, output) >= 69.95
    assert measure_excess(image, output, 70).max() <= 1
    monkeypatch.setattr(search, "choose_limits", lambda context, target: None)
    assert 69.95 <= compute_reference_score(image, quantize(image, quality=70).to_bytes()) < 74


def test_unreachable_quality_error_suggests_reachable_quality():
    pattern = r"ask for `quality` (\d+), or keep .* `skip_if_larger`"
    with pytest.raises(TargetError, match=pattern) as error:
        quantize(make_photo(), quality=99)
    suggested_quality = int(re.search(pattern, str(error.value))[1])
    assert quantize(make_photo(), quality=suggested_quality).score >= suggested_quality


@pytest.mark.parametrize("start", [1, 30, 1000])
@pytest.mark.parametrize("slope", [0.1, 0.5, 3])
def test_find_root_converges_from_inaccurate_start_and_slope(start, slope):
    root, _ = find_root(
        lambda x: 0.5 * np.log(x / 40), SearchRange(1, 1000, slope), start, (0, 0.02), 8
    )
    assert 40 <= root <= 46


def test_target_error_does_not_suggest_flag_already_passed(cli):
    Image.fromarray(make_photo()).save("photo.jpg")
    arguments = ["photo.jpg", "--quality", 99, "--skip-if-larger"]
    kept_message = cli(*arguments, "-o", "kept").stdout
    error_message = cli(*arguments, "--resize", "99x", status=1).stderr
    for message in (kept_message, error_message):
        assert "out of reach" in message
        assert "--skip-if-larger" not in message


def test_quality_that_plain_job_reaches_is_not_refused():
    image, options = make_noise(5, 21, seed=19), {"colors": 2, "dither": True, "format": "tiff"}
    plain_score = quantize(image, **options).score
    assert quantize(image, quality=plain_score, **options).score >= plain_score


@pytest.mark.parametrize(
    ("image", "format", "max_size"),
    [
        (make_photo(6, 26), "png", 672),
        (make_photo(26, 41), "webp", 942),
        (make_noise(18, 39, 4, 52), "tiff", 2684),
    ],
    ids=["png", "webp", "tiff"],
)
def test_size_is_met_where_refinement_saves_nothing(image, format, max_size):
    result = quantize(image, dither=True, format=format, max_size=max_size)
    assert len(result.to_bytes()) <= max_size


def test_second_attempt_is_smaller_than_refinement_at_a_very_low_lambda(monkeypatch):
    image = Image.open(SAMPLES / "rocket.jpg").reduce(4).resize((400, 300), Image.BICUBIC)

    def measure_total_bytes():
        return sum(len(quantize(image, quality=70, seed=seed).to_bytes()) for seed in range(6))

    total_bytes = measure_total_bytes()
    monkeypatch.setattr("quantize.engine.tuning.MIN_FIRST_LAMBDA_SCALE", 0)
    assert total_bytes < measure_total_bytes()


def test_larger_max_size_scores_higher_on_a_smooth_photo():
    # At these sizes the palette is full, and lambda is so low that refinement adds bytes.
    photo = Image.open(SAMPLES / "rocket.jpg").resize((384, 288))
    photo = photo.filter(ImageFilter.GaussianBlur(3))
    max_sizes = [16_000, 20_000, 28_000]
    results = [quantize(photo, max_size=max_size) for max_size in max_sizes]
    assert results[0].score < results[1].score < results[2].score
    for result, max_size in zip(results, max_sizes, strict=True):
        assert 0.92 * max_size < result.stats.output_bytes <= max_size
