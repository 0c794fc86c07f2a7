"""Rate-distortion LZW: the scan against a scalar one, and its files in independent decoders."""

import io
import pickle
import shutil
import subprocess

import av
import numpy as np
import pytest
from images import decode_in_chromium, make_noise, make_photo, read_timeline, to_rgba, write_image

from quantize import quantize
from quantize.color.pixels import pack_pixels
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.histogram import build_raster_histogram
from quantize.engine.lzw import animation, scan
from quantize.engine.lzw.persistence import iter_targets_backward
from quantize.engine.remap import remap_raster
from quantize.formats.writing import gif
from quantize.formats.writing.deltas import DeltaFrame
from quantize.model.frames import FrameStore
from quantize.model.palette import ColorTable
from quantize.model.params import EncodeParams, LzwParams
from quantize.model.raster import Frame, Tags, build_raster

PARAMS = LzwParams(
    40, "perceptual", strength=1, mask_power=0.7, max_strip_length=30_000, chroma_weight=0.4
)


def scan_sequentially(targets, weights, entries, width):
    """Return the (frames, pixels) indices and each frame's code count, for one strip."""
    corrected_fraction, passed_fraction = tuning.LZW_DIFFUSION
    canvas, frames, code_counts = None, [], []
    for frame_targets, frame_weights in zip(targets, weights, strict=True):
        dictionary, string, shown, errors = set(), (), [], {}
        for position, target in enumerate(frame_targets):
            incoming = sum(
                fraction * errors.get(position - offset, 0)
                for offset, fraction in ((1, 1 / 2), (width - 1, 1 / 4), (width, 1 / 4))
            )
            differences = target + corrected_fraction * incoming - entries
            costs = frame_weights[position] * differences**2 @ [1, *[PARAMS.chroma_weight] * 2]
            options = dict(enumerate(costs / PARAMS.code_cost + tuning.DRAW_COST))
            if canvas is not None:
                options["skip"] = costs[canvas[position]] / PARAMS.code_cost
            symbol = min(options, key=lambda k: options[k] + ((*string, k) not in dictionary))
            string = (*string, symbol)
            if position and string not in dictionary:
                dictionary.add(string)
                string = (symbol,)
            shown.append(canvas[position] if symbol == "skip" else symbol)
            errors[position] = target + passed_fraction * incoming - entries[shown[-1]]
        canvas = shown
        frames.append(shown)
        code_counts.append(len(dictionary) + 1)
    return frames, code_counts


@pytest.mark.parametrize("seed", range(3))
def test_scan_equals_sequential_scan(seed):
    generator = np.random.default_rng(seed)
    entries = generator.uniform(-20, 20, (12, 3)).astype(np.float32)
    source = scan.ScanInput(frame_count=3, height=20, width=9, strip_rows=10)
    source.targets[..., :3] = generator.integers(-900, 900, (180, 3))
    source.targets[..., :3] += generator.integers(-300, 300, (3, 180, 3), np.int16)
    source.targets[..., 3] = generator.integers(300, 3000, (3, 180))
    source.flags[0] = scan.PixelFlag.REDRAWN
    result = scan.scan_frames(source, None, scan.ScanPlan(entries.T, [True] * 12, None, PARAMS))
    for strip in range(2):
        targets = source.targets[:, 90 * strip :][:, :90]
        expected_frames, expected_counts = scan_sequentially(
            targets[..., :3] / scan.TARGET_SCALE, targets[..., 3] / scan.WEIGHT_SCALE, entries, 9
        )
        assert result.indices.reshape(3, 2, 90)[:, strip].tolist() == expected_frames
        assert [len(codes[strip]) for codes in result.codes] == expected_counts


def test_persistence_of_changed_pixels_equals_recursion_over_all_frames():
    generator = np.random.default_rng(0)
    steps = generator.integers(0, 4, (8, 50, 3)) * (generator.random((8, 50, 1)) < 0.4)
    frames = pack_pixels((100 + steps.cumsum(axis=0)).astype(np.uint8))
    changed = [np.flatnonzero(frames[index] != frames[index - 1]) for index in range(8)]
    updates = [(changed[index], frames[index, changed[index]]) for index in range(8)]
    scale = tuning.PERSISTENCE_SCALE_PER_COST * PARAMS.code_cost
    targets, weights = 0, 0
    for index, actual in iter_targets_backward(updates, 50, PARAMS):
        points = SPACES["perceptual"].to_points(frames[index])
        similarity = np.exp(-((targets - points) ** 2).sum(axis=0) / scale)
        inherited = tuning.PERSISTENCE_DECAY * weights * similarity
        targets, weights = (points + inherited * targets) / (1 + inherited), 1 + inherited
        # The two agree exactly where the next frame changes the pixel too, or none does.
        is_exact = np.isin(changed[index], changed[index + 1]) if index < 7 else slice(None)
        assert actual.weights == pytest.approx(weights[changed[index]], rel=0.35)
        assert actual.points[:, is_exact] == pytest.approx(
            targets[:, changed[index]][:, is_exact], abs=1
        )


def encode_random_animation(seed, monkeypatch):
    """Return a GIF in which every frame has our own codes, its RGBA frames, and those codes."""
    generator = np.random.default_rng(seed)
    color_count = [2, 3, 4, 7, 16, 33, 127, 128, 255, 256][seed % 10]
    width, height = [(140, 110), (1, 70), (61, 1), (2, 45), (90, 57), (1, 1), (33, 200)][seed % 7]
    has_alpha = seed % 3 == 2
    colors = pack_pixels(make_noise(color_count, 1, seed=seed))[0]
    if has_alpha:
        colors[seed % color_count] = 0
    frames = [pack_pixels(make_noise(width, height, seed=seed))]
    for index in range(seed % 5):
        is_changed = generator.random((height, width)) < 0.6
        is_changed[: index * height // 5] = False
        frames.append(np.where(is_changed, generator.permutation(frames[0]), frames[-1]))
    if has_alpha:
        frames = [pixels.copy() for pixels in frames]
        for index, pixels in enumerate(frames):
            pixels[:, index // 2 * 5 :][:, : width // 2] = 0

    monkeypatch.setattr(animation, "_MAX_CHUNK_FRAMES", 3)
    monkeypatch.setattr(DeltaFrame, "encode_smallest", lambda *_: (bytes(1 << 20), False))
    raster = build_raster([Frame(pixels, 50) for pixels in frames])
    params = PARAMS._replace(code_cost=[1, 300, 5000][seed % 4 % 3])
    if seed % 2:
        params = params._replace(max_strip_length=1000)
    remapped = remap_raster(
        raster,
        build_raster_histogram(raster, None),
        ColorTable.from_fit(colors, np.zeros((0, 4), np.uint8)),
        EncodeParams(color_count, lzw=params),
        "perceptual",
    )
    expected = np.array([remapped.table.output_rgba[indices] for indices in remapped.frames])
    assert np.array_equal(expected[..., 3] == 0, np.array(frames) == 0)
    assert not np.diff(expected, axis=0)[np.diff(frames, axis=0) == 0].any()
    return gif.write_gif(remapped.to_indexed(Tags()), 1), expected, remapped.coded_frames


SEEDS = range(42)


def test_random_animations_fill_dictionaries(monkeypatch):
    *_, coded_frames = encode_random_animation(28, monkeypatch)
    assert len(coded_frames[0].strips) > 2
    assert len(coded_frames[0].strips[0]) > 3700


@pytest.mark.parametrize("seed", SEEDS)
def test_codes_decode_in_pillow_and_ffmpeg(seed, monkeypatch):
    data, expected, _ = encode_random_animation(seed, monkeypatch)
    with av.open(io.BytesIO(data), format="gif") as container:
        frames = [to_rgba(frame.to_ndarray(format="rgba")) for frame in container.decode(video=0)]
    assert np.array_equal(frames, expected)
    # Pillow's own compositing mishandles disposal, so our reader composites its frames.
    assert np.array_equal(read_frames(data), expected)
    if expected[..., 3].all():
        assert np.array_equal([pixels for pixels, _ in read_timeline(data)], expected)


def read_frames(data):
    pixels = quantize(data, 256, format="png").to_array()
    return [to_rgba(frame) for frame in (pixels if pixels.ndim == 4 else [pixels])]


@pytest.mark.skipif(not shutil.which("gifsicle"), reason="gifsicle is not installed")
def test_codes_decode_in_gifsicle(monkeypatch):
    for seed in SEEDS:
        data, expected, _ = encode_random_animation(seed, monkeypatch)
        process = subprocess.run(["gifsicle", "--careful"], input=data, capture_output=True)
        assert process.stderr == b""
        assert np.array_equal(read_frames(process.stdout), expected), seed


def test_codes_decode_in_chromium(blank_page, monkeypatch):
    for seed in SEEDS:
        data, expected, _ = encode_random_animation(seed, monkeypatch)
        frames, _, _ = decode_in_chromium(blank_page, data, "gif")
        assert np.array_equal(frames, expected), seed


def write_frames(frames, directory):
    for index, frame in enumerate(frames):
        write_image(directory / "frames" / f"{index}.png", frame)


def test_video_takes_fewer_bytes_than_nearest_entries_of_equal_score(cli, working_directory):
    panorama = make_photo(300, 200)
    frames = [panorama[20:140, index : index + 160] for index in range(6)]
    write_frames(frames, working_directory)
    (record,) = cli.run_json("frames", "--fps", 10, "--quality", 70, "-o", "a.gif")
    nearest = quantize(frames, quality=70, dither=False, format="gif")
    assert record["score"] >= 70
    assert record["output_bytes"] < 0.9 * len(nearest.to_bytes())


def test_pointer_leaves_no_trail_and_still_areas_are_not_redrawn(cli, working_directory):
    screen = np.full((120, 200, 3), 250, np.uint8)
    screen[:40, :60] = make_photo(60, 40)
    frames = [screen.copy() for _ in range(12)]
    for index, frame in enumerate(frames):
        frame[70:82, 14 * index :][:, :12] = 248  # A faint shadow.
        frame[72:80, 14 * index + 2 :][:, :8] = 0
    write_frames(frames, working_directory)
    cli("frames", "--fps", 10, "-o", "a.gif")
    decoded = np.array([pixels[..., :3] for pixels, _ in read_timeline("a.gif")])
    assert (decoded[np.all(np.array(frames) == 250, axis=3)] == 250).all()
    assert (decoded[:, :60] == decoded[0, :60]).all()


@pytest.mark.parametrize("max_memory_bytes", [0, 10**6])
def test_frame_store_returns_its_frames(max_memory_bytes):
    generator = np.random.default_rng(0)
    frames = [make_noise(30, 20, 1)[..., 0] // 64]
    for fraction in (0, 0.01, 0.02, 1, 0.01, 0, 0.5, 0.01):
        frames.append(frames[-1] + (generator.random((20, 30)) < fraction))
    store = FrameStore(frames, max_memory_bytes)
    assert np.array_equal(list(store), frames)
    assert np.array_equal([store[index] for index in range(-9, 9)], frames * 2)
    assert np.array_equal(list(pickle.loads(pickle.dumps(store))), frames)
    assert store.byte_count < 4 * frames[0].size
