"""Videos and photos under `max_size`: automatic dimensions, frame rate and temporal denoising."""

import re
from pathlib import Path

import numpy as np
import pytest
from images import make_photo, make_solid_image
from test_sources import encode_video

from quantize import OptionError, TargetError, quantize, quantize_files
from quantize.color.pixels import get_channels, pack_pixels
from quantize.engine import tuning
from quantize.engine.temporal_denoise import denoise_frames
from quantize.model.raster import Frame, build_raster


def encode_panning_video(frame_count=40):
    panorama = make_photo(400, 128)
    offsets = range(0, 3 * frame_count, 3)
    return encode_video([np.ascontiguousarray(panorama[:, x : x + 192]) for x in offsets])


def test_max_size_selects_video_dimensions_and_frame_rate():
    stats = quantize(encode_panning_video(), max_size="60kB").stats
    assert 45_000 < stats.output_bytes <= 60_000
    assert stats.fps == 12.5
    assert stats.width < 192
    assert stats.score > 35
    large_budget_stats = quantize(encode_panning_video(), max_size="5MB", resize="96x").stats
    assert large_budget_stats.fps == 25
    assert large_budget_stats.width == 96


def test_resize_auto_downscales_photo_to_acceptable_score():
    stats = quantize(make_photo(600, 400), max_size="8kB", resize="auto").stats
    assert stats.output_bytes <= 8000
    assert stats.width < 400
    assert stats.score >= 50
    with pytest.raises(OptionError, match="max_size"):
        quantize(make_photo(), resize="auto")


def test_low_score_error_suggests_dimensions_that_fit():
    with pytest.raises(TargetError, match=r"would score only.*`resize` auto") as error:
        quantize(make_photo(600, 400), max_size="5kB")
    suggested_size = re.search(r"\d+x\d+", str(error.value))[0]
    assert quantize(make_photo(600, 400), max_size="5kB", resize=suggested_size).score > 40


def test_temporal_denoise_removes_noise_without_ghosting():
    generator = np.random.default_rng(0)
    frames = [
        (make_solid_image((100,) * 3) + generator.integers(0, 4, (32, 32, 3))).astype("u1")
        for _ in range(16)
    ]
    frames[0][:8] = 105
    raster = denoise_frames(build_raster([Frame(pack_pixels(frame)) for frame in frames]))
    denoised = [get_channels(frame.pixels)[..., :3] / 1.0 for frame in raster.iter_frames()]
    assert np.diff(denoised, axis=0)[:, 8:].any(axis=3).mean() < 0.03
    assert np.abs(np.array(denoised) - frames).sum(axis=3).max() <= tuning.DENOISE_THRESHOLD
    assert denoised[-1][:8].mean() == pytest.approx(101.5, abs=0.5)


def test_video_defaults_to_256_colors_and_respects_trim_and_max_pixels(cli):
    Path("a.mp4").write_bytes(encode_panning_video())
    process = cli("a.mp4", "--trim", "0.4:1")
    assert "15 frames" in process.stdout
    assert "-> 255" in process.stdout  # One entry skips unchanged pixels.
    assert process.stderr == ""
    assert quantize("a.mp4", trim=":0.2", max_pixels=5 * 192 * 128).durations == [40] * 5
    process = cli("a.mp4", "-f", "--max-pixels", 99_999, status=1)
    assert "--resize, --fps or --trim" in process.stderr
    process = cli("a.mp4", "-f", "--trim", "9:", status=1)
    assert "leaves no frame" in process.stderr


def test_resize_auto_keeps_dimensions_when_palette_causes_low_score():
    result = quantize(make_photo(), 2, max_size="1MB", resize="auto")
    assert result.indices.shape == (100, 150)
    assert result.score < 30


def test_video_with_max_size_uses_no_wrong_hue_from_fixed_palette():
    frames = [make_solid_image((128, 128, 128), 64, 64), make_solid_image((60, 110, 200), 64, 64)]
    result = quantize(encode_video(frames), palette="#000,#fff,#00a000,#c04040", max_size="100kB")
    assert result.indices.max() <= 1


def test_video_with_shared_palette_gets_255_colors_and_an_entry_for_skipping():
    Path("a.mp4").write_bytes(encode_video([make_photo(), make_photo()[::-1]]))
    (outcome,) = quantize_files("a.mp4", shared_palette=True)
    assert outcome.stats.colors == 255
