"""Animations from still images, the number of plays, and long videos."""

import io
from pathlib import Path

import numpy as np
import pytest
from images import (
    SAMPLES,
    make_photo,
    make_solid_image,
    open_image,
    read_timeline,
    write_image,
)
from test_sources import encode_video

from quantize import OptionError, TargetError, quantize, quantize_files
from quantize.formats.reading import video
from quantize.formats.reading.sources import read_raster

NUMBERS = [1, 2, 10, 11]


@pytest.fixture(autouse=True)
def frame_files():
    for number in NUMBERS:
        write_image(Path(f"frames/shot{number}.png"), make_solid_image((number, 0, 0)))


def read_reds(path):
    return [(int(pixels[0, 0, 0]), duration) for pixels, duration in read_timeline(path)]


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_frames_are_joined_unchanged_in_natural_order(cli, name):
    expected = [(number, 200) for number in NUMBERS]
    cli("frames", "--fps", 5, "-o", name)
    assert read_reds(name) == expected
    quantize_files(sorted(Path("frames").iterdir()), name, fps=5, force=True)
    assert read_reds(name) == expected


def test_error_suggests_fps_only_for_an_animated_format(cli):
    assert "add --fps" in cli("frames", "-o", "a.gif", status=2).stderr
    assert "--fps" not in cli("frames", "--fps", 5, "-o", "a.bmp", status=2).stderr


def test_earlier_output_and_subdirectories_are_not_frames(cli):
    write_image(Path("frames/small/shot0.png"), make_solid_image((0, 0, 0), 4, 4))
    for _ in range(2):
        cli("frames", "--fps", 5, "-o", "frames/all.png", "--force")
        assert len(read_reds("frames/all.png")) == 4


def test_frame_is_never_overwritten(cli):
    process = cli("frames", "--fps", 5, "-o", "frames/shot2.png", "--force", status=1)
    assert "is an input" in process.stderr
    assert open_image("frames/shot2.png").mode == "RGB"


def test_named_animation_is_never_overwritten(cli):
    data = (SAMPLES / "spinner.gif").read_bytes()
    Path("a.gif").write_bytes(data)
    cli("a.gif", "frames/shot1.png", "--fps", 5, "-o", "a.gif", "--force", status=1)
    assert Path("a.gif").read_bytes() == data


def test_frames_are_written_to_stdout(cli):
    process = cli("frames", "--fps", 5, "--format", "gif", "-o", "-", input=b"")
    assert read_reds(process.stdout) == [(number, 200) for number in NUMBERS]


def test_unsuitable_frame_is_named(cli):
    write_image(Path("frames/shot3.png"), make_photo(5, 6))
    assert "shot3.png is 5x6" in cli("frames", "--fps", 5, "-o", "a.gif", status=1).stderr
    Path("frames/shot3.png").write_bytes((SAMPLES / "spinner.gif").read_bytes())
    assert "shot3.png is an animation" in cli("frames", "--fps", 5, "-o", "a.gif", status=1).stderr
    assert not Path("a.gif").exists()


@pytest.mark.parametrize(("play_count", "gif_loop_count"), [(0, 0), (1, None), (3, 2)])
def test_loop_sets_number_of_plays(play_count, gif_loop_count):
    result = quantize(SAMPLES / "spinner.gif", 4, loop=play_count)
    outputs = [open_image(result.to_bytes(format)) for format in ("gif", "png", "webp")]
    assert [image.info.get("loop") for image in outputs] == [gif_loop_count, *[play_count] * 2]


def test_loop_is_validated():
    with pytest.raises(OptionError, match="loop"):
        quantize(make_photo(), loop=-1)


def encode_long_video(container="mp4", frame_count=120, **attributes):
    panorama = make_photo(frame_count + 128, 96)
    frames = [np.ascontiguousarray(panorama[:, x : x + 128]) for x in range(frame_count)]
    return encode_video(frames, container=container, gop_size=12, max_b_frames=2, **attributes)


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_seeking_gives_frames_of_sequential_decoding(container, monkeypatch):
    raster = read_raster(io.BytesIO(encode_long_video(container)))
    expected = [pixels for pixels, _ in raster.iter_frames()]
    decode_frames, decoded = video._iter_decoded_frames, []
    monkeypatch.setattr(
        video,
        "_iter_decoded_frames",
        lambda container: (decoded.append(frame) or frame for frame in decode_frames(container)),
    )
    for indices in ([100, 101], [0, 35, 36, 37, 71, 119], [119]):
        decoded.clear()
        frames = [pixels for pixels, _ in raster.iter_selected_frames(indices)]
        assert np.array_equal(frames, [expected[index] for index in indices])
        assert len(decoded) <= 12 * len(indices)


def test_video_with_intra_refresh_is_decoded_from_its_start():
    data = encode_long_video(options={"x264-params": "intra-refresh=1"})
    raster = read_raster(io.BytesIO(data))
    expected = [pixels for pixels, _ in raster.iter_frames()][30::17]
    frames = [pixels for pixels, _ in raster.iter_selected_frames(range(30, 120, 17))]
    assert np.array_equal(frames, expected)


def test_long_video_uses_its_budget_and_rejects_unreachable_size():
    data = encode_long_video(frame_count=240)
    assert 85_000 < len(quantize(data, max_size=100_000).to_bytes()) <= 100_000
    with pytest.raises(TargetError, match="at any dimensions"):
        quantize(data, max_size=1000)


def test_video_over_50_frames_a_second_decodes_to_its_indices():
    frames = [np.ascontiguousarray(make_photo()[:64, x : x + 64]) for x in range(12)]
    result = quantize(encode_video(frames, timestamps=[16 * index for index in range(12)]))
    decoded = [pixels[..., :3] for pixels, _ in read_timeline(result.to_bytes())]
    assert len(decoded) < 12
    assert np.array_equal(decoded, result.to_array())
