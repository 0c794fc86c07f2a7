"""Animated input and output: frames, durations, loop counts and video."""

import io
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
from images import (
    SAMPLES,
    decode_in_chromium,
    encode_animation,
    make_few_color_image,
    make_photo,
    make_solid_image,
    open_image,
    read_timeline,
    to_rgba,
)
from PIL import Image

from quantize import InputError, OutputError, extract_palette, quantize, quantize_files
from quantize.color.pixels import pack_pixels
from quantize.engine.metrics.ssimulacra2 import compute_ssimulacra2
from quantize.model.methods import DITHER_METHODS

FORMATS = ["gif", "png", "webp"]
DURATIONS = [50, 200, 30, 1000, 70]


def make_moving_square_frames(background, frame_count=5):
    frames = [background.copy() for _ in range(frame_count)]
    for index, frame in enumerate(frames):
        frame[5:13, 3 + 5 * index : 11 + 5 * index] = (255, 0, 0, 255)[: frame.shape[2]]
    return frames


def make_transparent_frames():
    """Return an opaque frame, 3 of a moving square on transparency, and a transparent frame."""
    return [
        make_solid_image((0, 90, 200, 255), 40, 30),
        *make_moving_square_frames(make_solid_image((0,) * 4, 40, 30), 3),
        make_solid_image((0,) * 4, 40, 30),
    ]


OPAQUE_FRAMES = make_moving_square_frames(make_few_color_image(7))
TRANSPARENT_FRAMES = make_transparent_frames()


def decode_animation(data):
    """Decode with quantize's reader, which other tests compare with Pillow and Chromium."""
    result = quantize(data, 256, format="png")
    return [to_rgba(frame) for frame in result.to_array()], result.durations


@pytest.mark.parametrize("input_format", ["GIF", "PNG", "WEBP"])
@pytest.mark.parametrize("output_format", FORMATS)
def test_conversion_preserves_frames_and_durations(input_format, output_format):
    source = encode_animation(OPAQUE_FRAMES, input_format, DURATIONS)
    data = quantize(source, format=output_format).to_bytes()
    frames, durations = zip(*read_timeline(data), strict=True)
    assert np.array_equal(frames, [to_rgba(frame) for frame in OPAQUE_FRAMES])
    assert list(durations) == DURATIONS


@pytest.mark.parametrize("format", FORMATS)
def test_transparent_pixels_do_not_show_previous_frame(format):
    data = quantize(encode_animation(TRANSPARENT_FRAMES, duration=DURATIONS)).to_bytes(format)
    frames, durations = decode_animation(data)
    assert np.array_equal(frames, TRANSPARENT_FRAMES)
    assert durations == DURATIONS


@pytest.mark.parametrize(
    "input_frames", [OPAQUE_FRAMES, TRANSPARENT_FRAMES], ids=["opaque", "transparent"]
)
@pytest.mark.parametrize("format", FORMATS)
def test_chromium_decodes_every_frame(blank_page, format, input_frames):
    data = quantize(encode_animation(input_frames, duration=DURATIONS, loop=3)).to_bytes(format)
    frames, durations, repetition_count = decode_in_chromium(blank_page, data, format)
    assert np.array_equal(frames, [to_rgba(frame) for frame in input_frames])
    assert durations == DURATIONS
    assert repetition_count == 2


@pytest.mark.skipif(not shutil.which("gifsicle"), reason="gifsicle is not installed")
@pytest.mark.parametrize("options", [{"colors": 2}, {"colors": 256}, {"quality": 40}], ids=str)
def test_gifsicle_accepts_output(options):
    for frames in (OPAQUE_FRAMES, TRANSPARENT_FRAMES, make_moving_square_frames(make_photo())):
        data = quantize(encode_animation(frames), format="gif", **options).to_bytes()
        process = subprocess.run(["gifsicle", "-O1"], input=data, capture_output=True)
        assert process.stderr == b""
        assert process.returncode == 0


@pytest.mark.parametrize(("play_count", "gif_loop_count"), [(0, 0), (1, None), (3, 2)])
def test_loop_count_is_converted_between_formats(play_count, gif_loop_count):
    for source in (
        encode_animation(OPAQUE_FRAMES, "WEBP", loop=play_count),
        encode_animation(OPAQUE_FRAMES, "GIF", loop=gif_loop_count),
    ):
        outputs = [open_image(quantize(source).to_bytes(format)) for format in FORMATS]
        loop_counts = [output.info.get("loop") for output in outputs]
        assert loop_counts == [gif_loop_count, play_count, play_count]


def test_gif_delay_rounding_preserves_total_duration():
    source = encode_animation(make_moving_square_frames(make_photo(), 27), duration=33)
    data = quantize(source).to_bytes("gif")
    assert sum(duration for _, duration in read_timeline(data)) == 890


def test_animated_avif_converts_to_apng():
    result = quantize(encode_animation(OPAQUE_FRAMES, "AVIF", DURATIONS))
    assert result.durations == DURATIONS
    assert result.stats.format == "png"


def test_apng_default_image_is_skipped():
    frames, _ = decode_animation(encode_animation(TRANSPARENT_FRAMES[:3], default_image=True))
    assert np.array_equal(frames, TRANSPARENT_FRAMES[1:3])


def test_apng_blend_composites_translucent_frame():
    layers = [make_solid_image((0, 0, 200, 255)), make_solid_image((200, 0, 0, 128))]
    frames, _ = decode_animation(encode_animation(layers, blend=1))
    assert frames[1][0, 0].tolist() == [100, 0, 100, 255]


def test_animation_output_format_defaults_to_input_format(working_directory):
    for format in FORMATS:
        data = encode_animation(OPAQUE_FRAMES, format.upper())
        (working_directory / f"a{format}.{format}").write_bytes(data)
    output_paths = [outcome.output for outcome in quantize_files(working_directory, "out")]
    assert [path.suffix[1:] for path in output_paths] == FORMATS
    assert [open_image(path).n_frames for path in output_paths] == [5, 5, 5]


def test_palette_includes_color_unique_to_last_frame():
    frames = [make_photo().copy() for _ in range(30)]
    frames[-1][:10, :10] = (0, 255, 0)
    for index, frame in enumerate(frames):
        frame[50, index] = 0
    output_color = quantize(encode_animation(frames), 32).to_array()[-1, 5, 5]
    assert np.abs(output_color - np.array([0, 255, 0])).max() < 9


@pytest.mark.parametrize(
    "options",
    [{}, {"quality": 50}, *({"dither_method": method} for method in DITHER_METHODS)],
    ids=str,
)
def test_static_pixels_keep_their_index_and_are_encoded_once(options):
    frames = make_moving_square_frames(make_photo())
    is_static = (np.diff(frames, axis=0) == 0).all(axis=3)
    for format in FORMATS:
        result = quantize(encode_animation(frames), 64, format=format, **options)
        assert not np.diff(result.indices, axis=0)[is_static].any()
        single_frame = quantize(frames[0], 64, format=format, **options)
        assert len(result.to_bytes()) < 1.4 * len(single_frame.to_bytes())
        decoded_frames = [frame for frame, _ in read_timeline(result.to_bytes())]
        assert np.array_equal(decoded_frames, [to_rgba(frame) for frame in result.to_array()])


def test_animation_supports_extraction_fixed_palettes_and_targets():
    path = SAMPLES / "spinner.gif"
    assert extract_palette(path, 4).hex[0] == "#1d3557"
    assert quantize(path, palette="pico8").indices.shape == (12, 96, 96)
    assert quantize(path, quality=80).score >= 80
    assert len(quantize(path, max_size=5000).to_bytes()) <= 5000


def test_single_frame_format_requires_frame_option():
    data = encode_animation(OPAQUE_FRAMES)
    with pytest.raises(OutputError, match="frame"):
        quantize(data, format="bmp")
    assert (quantize(data, format="bmp", frame=3).to_array() == OPAQUE_FRAMES[3]).all()


def test_max_pixels_counts_all_frames():
    with pytest.raises(InputError, match="in 5 frames"):
        quantize(encode_animation(OPAQUE_FRAMES), max_pixels=5 * 40 * 30 - 1)


def test_peak_memory_grows_about_one_byte_per_pixel():
    def measure_peak_bytes(frame_count):
        frames = [make_solid_image((red, 0, 0), 500, 400) for red in range(frame_count)]
        data = encode_animation(frames, "GIF")
        tracemalloc.start()
        quantize(data, 256).to_bytes()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(90) - measure_peak_bytes(30) < 1.3 * 60 * 500 * 400


def encode_fade_video(fps=24):
    """Return an MP4 of 24 solid frames whose red channel rises by 10 per frame."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=fps, width=128, height=96)
        for index in range(24):
            frame = av.VideoFrame.from_image(Image.new("RGB", (128, 96), (10 * index, 0, 0)))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def test_video_converts_to_gif_and_requires_video_extra(cli, monkeypatch):
    Path("clip.mp4").write_bytes(encode_fade_video())
    cli("clip.mp4", "-o", "clip.gif", "--resize", "64x64", "--fps", 12)
    frames, durations = zip(*read_timeline("clip.gif"), strict=True)
    assert np.shape(frames) == (12, 48, 64, 4)
    assert sum(durations) == 1000
    assert [int(frame[9, 9, 0]) for frame in frames] == pytest.approx(range(0, 240, 20), abs=5)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match="video extra"):
        quantize("clip.mp4")


@pytest.mark.parametrize("options", [{}, {"fps": 100}, {"fps": 500}], ids=str)
def test_high_frame_rate_is_capped_at_browser_minimum_delay(options):
    data = quantize(encode_fade_video(120), **options).to_bytes()
    durations = [duration for _, duration in read_timeline(data)]
    assert min(durations) == 20
    assert sum(durations) == 200


def test_fps_above_input_frame_rate_has_no_effect():
    assert quantize(encode_fade_video(10), fps=12).durations == [100] * 24


def test_gif_keeps_last_frame_when_dropping_short_frames():
    source = encode_animation(OPAQUE_FRAMES[:4], duration=[100, 15, 15, 11])
    last_frame, _ = read_timeline(quantize(source).to_bytes("gif"))[-1]
    assert (last_frame == to_rgba(OPAQUE_FRAMES[3])).all()


def test_quality_target_applies_to_worst_frame():
    solid_frames = [make_solid_image((4 * index,) * 3, 150, 100) for index in range(9)]
    result = quantize(encode_animation([make_photo(), *solid_frames]), quality=70)
    assert compute_ssimulacra2(pack_pixels(make_photo()), pack_pixels(result.to_array()[0])) >= 70
