"""Local artifacts: their measures, and the limits that a target puts on them."""

import numpy as np
import pytest
from images import SAMPLES, make_icon, make_noise, make_photo, make_screenshot, to_rgba
from PIL import Image, ImageDraw, ImageFont
from reference_artifacts import measure_excess, measure_reference_artifacts

from quantize import TargetError, quantize
from quantize.color.difference import compute_ciede2000
from quantize.color.pixels import pack_pixels
from quantize.encoder import Encoder
from quantize.engine.metrics import pixel_classes
from quantize.engine.metrics.artifacts import ArtifactMeter


def make_chart(seed=0, line_count=20):
    """Return thin lines of random colors on white, with anti-aliased labels."""
    generator = np.random.default_rng(seed)
    image = Image.new("RGB", (240, 20 + 8 * line_count), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    for index in range(line_count):
        color, y = tuple(generator.integers(0, 230, 3).tolist()), 10 + 8 * index
        draw.line([10, y, 50, y], color)
        draw.text((60 + 90 * (index % 2), y - 6), f"Series {index}", color, font)
    return np.asarray(image)


def make_window(width=260, height=200):
    """Return a chart in a window with a wide, smooth shadow."""
    y, x = np.mgrid[:height, :width]
    image = np.zeros((height, width, 4), np.uint8)
    image[..., 3] = np.minimum.reduce([y, x, height - 1 - y, width - 1 - x]).clip(max=60) * 0.7
    image[60:-60, 60:-60] = to_rgba(make_chart())[: height - 120, : width - 120]
    return image


def make_button():
    image = np.full((40, 100, 3), 255, np.uint8)
    image[4:-4, 4:-4] = np.linspace(235, 205, 32)[:, None, None]
    return image


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((50, 2.6772, -79.7751), (50, 0, -82.7485), 2.0425),
        ((50, 0, 0), (50, -1, 2), 2.3669),
        ((50, 2.49, -0.001), (50, -2.49, 0.0009), 7.1792),
        ((50, 2.49, -0.001), (50, -2.49, 0.0011), 7.2195),
        ((50, 2.5, 0), (73, 25, -18), 27.1492),
        ((60.2574, -34.0099, 36.2677), (60.4626, -34.1751, 39.4387), 1.2644),
        ((2.0776, 0.0795, -1.135), (0.9033, -0.0636, -0.5514), 0.9082),
    ],
)
def test_ciede2000_matches_values_of_sharma_wu_and_dalal(first, second, expected):
    first, second = np.array(first, float)[:, None], np.array(second, float)[:, None]
    assert compute_ciede2000(first, second)[0] == pytest.approx(expected, abs=1e-4)
    assert compute_ciede2000(second, first)[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("dither", [False, True])
@pytest.mark.parametrize(
    "image",
    [make_chart(), make_window(), make_button(), make_icon(), make_noise(3, 1), make_photo(9, 40)],
    ids=["chart", "window", "button", "icon", "row", "strip"],
)
def test_meter_matches_reference(image, dither, monkeypatch):
    monkeypatch.setattr(pixel_classes, "_BAND_PIXELS", 1)
    result = quantize(image, 6, dither=dither)
    meter = ArtifactMeter(pack_pixels(to_rgba(image)))
    artifacts = meter.measure_artifacts(result.indices, pack_pixels(result.palette.rgba), dither)
    assert artifacts == pytest.approx(measure_reference_artifacts(image, result.to_bytes()), 1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_quality_meets_limits(seed):
    image = [make_chart(seed), make_window(), make_button(), make_icon()][seed % 4]
    quality = np.random.default_rng(seed).integers(40, 92)
    options = [{}, {"effort": "fast"}, {"dither": True}][seed % 3]
    result = quantize(image, quality=quality, **options)
    assert result.score >= quality
    assert measure_excess(image, result.to_bytes(), quality).max() <= 1


def test_limits_take_fewer_entries_than_plain_fit_needs():
    image = make_chart()
    color_count = len(quantize(image, quality=50).palette)
    assert measure_excess(image, quantize(image, color_count).to_bytes(), 50).max() > 1


def test_added_entries_respect_keep_and_bits():
    result = quantize(make_chart(), quality=50, keep="lime", bits=444)
    assert result.palette.colors[0].tolist() == [0, 255, 0]
    assert not (result.palette.colors % 17).any()


@pytest.mark.parametrize(("line_count", "colors"), [(30, 24), (600, 256)])
def test_unreachable_limits_are_approached_and_not_refused(line_count, colors):
    image = np.full((4 * line_count, 24, 3), 255, np.uint8)
    image[::4] = make_noise(1, line_count)
    result = quantize(image, colors, quality=70)
    assert len(result.palette) <= colors
    excess, plain_excess = (
        measure_excess(image, other.to_bytes(), 70)[0]
        for other in (result, quantize(image, colors))
    )
    assert 1 < excess <= plain_excess


def test_size_meets_limits_if_budget_allows_and_otherwise_drops_them():
    image = make_chart()
    size = len(quantize(image, quality=80).to_bytes())
    assert (
        measure_excess(image, quantize(image, max_size=size * 21 // 20).to_bytes(), 80).max() <= 1
    )
    assert len(quantize(image, max_size=size * 3 // 5).to_bytes()) <= size * 3 // 5


def test_limits_are_dropped_before_quality_with_size_is_refused():
    size = len(quantize(SAMPLES / "logo.png", quality=75).to_bytes())
    result = quantize(SAMPLES / "logo.png", quality=75, max_size=size * 9 // 10)
    assert result.score >= 75
    assert len(result.to_bytes()) <= size * 9 // 10


def test_size_with_negative_score_is_refused_if_larger_size_mends_it():
    y, x = np.mgrid[:160, :200]
    image = np.dstack([x * 255 // 199, y * 255 // 159, (x + y) * 255 // 358]).astype(np.uint8)
    with pytest.raises(TargetError, match="would score only -"):
        quantize(image, max_size=1200)
    assert quantize(image, max_size=4000).score > 0


def test_artwork_is_dithered_only_where_it_has_error():
    image = to_rgba(make_screenshot(500, 400))[40:-40, 40:-40].copy()
    image[-90:, :240] = to_rgba(make_chart(line_count=1))[np.arange(90) % 28]
    pixels = quantize(image, quality=75, dither=True).to_array()

    def is_dithered(rows):
        pairs = np.dstack([image[rows, :, :3], pixels[rows, :, :3]]).reshape(-1, 6)
        return len(np.unique(pairs, axis=0)) > len(np.unique(pairs[:, :3], axis=0))

    assert is_dithered(slice(20, 120))
    assert not is_dithered(slice(-60, None))


def test_animation_search_limits_full_encode_count(monkeypatch):
    icon = Image.fromarray(make_icon())
    frames = [np.asarray(icon.rotate(2 * index, Image.BICUBIC)) for index in range(120)]
    encode_image, frame_counts = Encoder.encode_image, []

    def count_frames(encoder, params):
        frame_counts.append(encoder.context.raster.frame_count)
        return encode_image(encoder, params)

    monkeypatch.setattr(Encoder, "encode_image", count_frames)
    assert quantize(frames, quality=70, format="png", dither=True).score >= 70
    assert 1 <= frame_counts.count(120) <= 4
