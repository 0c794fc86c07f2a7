"""Sub-palettes, minimum regions, enlargement, nearest resampling and weights."""

from pathlib import Path

import numpy as np
import pytest
from images import (
    SAMPLES,
    find_distinct_colors,
    make_few_color_image,
    make_icon,
    make_noise,
    make_photo,
    open_image,
    read_timeline,
    to_rgba,
    write_image,
)

from quantize import InputError, OptionError, OutputError, Palette, quantize, quantize_files
from quantize.model.methods import DITHER_METHODS

DITHER_OPTIONS = [
    {},
    {"dither": True, "effort": "max"},
    *({"dither_method": method} for method in DITHER_METHODS),
]


def assert_one_subpalette_per_tile(indices, color_count, width=8, height=8):
    subpalettes = indices // color_count
    corners = subpalettes[..., ::height, ::width].repeat(height, -2).repeat(width, -1)
    assert np.array_equal(subpalettes, corners[..., : indices.shape[-2], : indices.shape[-1]])


@pytest.mark.parametrize("options", DITHER_OPTIONS, ids=str)
@pytest.mark.parametrize("image", [make_photo(75, 53), make_icon()[:91]], ids=["photo", "icon"])
def test_each_tile_uses_one_subpalette_led_by_shared_entries(image, options):
    result = quantize(image, 5, subpalettes=6, tile="8x16", keep="blue", bits=555, **options)
    decoded = open_image(result.to_bytes())
    assert_one_subpalette_per_tile(np.asarray(decoded), 5, 8, 16)
    assert len(decoded.getpalette()) == 3 * 30
    assert set(result.palette.hex[::5]) == {"#0000ff"}
    assert set(result.palette.colors[:, :3].ravel()) <= {round(255 * n / 31) for n in range(32)}
    if image.shape[2] == 4:
        assert set(result.palette.hex[1::5]) == {"#00000000"}
        assert not result.to_array()[image[..., 3] == 0].any()
        assert result.to_array()[image[..., 3] == 255][:, 3].min() == 255


def test_subpalettes_score_far_above_one_palette():
    assert quantize(make_photo(), 4, subpalettes=8).score > quantize(make_photo(), 4).score + 45


@pytest.mark.parametrize("options", [{}, {"dither_method": "bayer"}], ids=str)
@pytest.mark.parametrize("side", [8, 6])
def test_equal_tiles_have_equal_indices(options, side):
    image = np.tile(make_photo(7 * side, 5 * side), (2, 2, 1))
    indices = quantize(image, 4, subpalettes=4, tile=side, **options).indices
    assert np.array_equal(indices, np.tile(indices[: 5 * side, : 7 * side], (2, 2)))


def make_tile_art(seed, subpalette_count, color_count, pool_size, colors_per_tile):
    """Return 20x20 tiles, each with a few colors of one of some overlapping sub-palettes."""
    generator = np.random.default_rng(seed)
    pool = make_noise(pool_size, 1, seed=seed)[0]
    subpalettes = [generator.permutation(pool)[:color_count] for _ in range(subpalette_count)]
    tiles = []
    for choice in generator.integers(0, subpalette_count, 400):
        colors = generator.permutation(subpalettes[choice])[
            : generator.integers(colors_per_tile) + 1
        ]
        tiles.append(colors[generator.integers(0, len(colors), (8, 8))])
    return np.reshape(tiles, (20, 20, 8, 8, 3)).swapaxes(1, 2).reshape(160, 160, 3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "limits",
    [(8, 4, 12, 4), (8, 4, 200, 3), (4, 15, 30, 6), (8, 15, 60, 15), (16, 16, 900, 5)],
    ids=str,
)
def test_art_within_the_limits_is_unchanged(seed, limits):
    image = make_tile_art(seed, *limits)
    result = quantize(image, limits[1], subpalettes=limits[0], dither=seed == 0)
    assert np.array_equal(result.to_array(), image)
    assert_one_subpalette_per_tile(result.indices, limits[1])


@pytest.mark.parametrize("options", [{}, {"subpalettes": 3}], ids=str)
def test_transparent_index_0_is_reserved_in_an_opaque_image(options):
    result = quantize(make_photo(), 4, transparent_index=0, keep="red", **options)
    assert set(result.palette.hex[::4]) == {"#00000000"}
    assert set(result.palette.hex[1::4]) == {"#ff0000"}
    assert (result.indices % 4).min() > 0


def test_shared_subpalettes_serve_every_file():
    images = [make_photo(60, 40), make_photo(40, 44, "rocket.jpg"), make_noise(3, 2)]
    for index, image in enumerate(images):
        write_image(Path(f"art/{index}.png"), image)
    outcomes = quantize_files("art", "out", colors=4, subpalettes=6, shared_palette=True)
    assert len({tuple(Palette.load(outcome.output).hex) for outcome in outcomes}) == 1
    for outcome in outcomes:
        assert len(outcome.palette) == 24
        assert_one_subpalette_per_tile(np.asarray(open_image(outcome.output)), 4)


@pytest.mark.parametrize("format", ["png", "gif", "webp"])
def test_animation_has_subpalettes(format):
    result = quantize(SAMPLES / "spinner.gif", 4, subpalettes=4, dither=True, format=format)
    assert_one_subpalette_per_tile(result.indices, 4)
    frames = [pixels[..., :3] for pixels, _ in read_timeline(result.to_bytes())]
    assert np.array_equal(frames, result.to_array())


@pytest.mark.parametrize(
    ("options", "error", "pattern"),
    [
        ({"subpalettes": 17}, OptionError, "256 entries"),
        ({"tile": "8x8"}, OptionError, "needs `subpalettes`"),
        ({"subpalettes": 2, "tile": "8x0"}, OptionError, "such as 8x8"),
        ({"subpalettes": 2, "palette": "bw"}, OptionError, "palette"),
        ({"subpalettes": 2, "quality": 50}, OptionError, "quality"),
        ({"subpalettes": 2, "min_region": 4}, OptionError, "min_region"),
        ({"subpalettes": 2, "format": "gif"}, OutputError, "one transparent index"),
        ({"subpalettes": 2, "colors": 2, "keep": "red"}, InputError, "at least 3"),
        ({"min_region": 4, "dither_method": "bayer"}, OptionError, "dithering"),
        ({"transparent_index": 1}, OptionError, "0 with no `palette`"),
        ({"scale": 1000}, InputError, "over the limit"),
        ({"scale": 171, "format": "webp"}, OutputError, "16416x16416"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_impossible_combination_is_an_error(options, error, pattern):
    with pytest.raises(error, match=pattern):
        quantize(make_icon(), **options)


def list_regions(indices):
    """Return the pixels of each 4-connected area of one index, by flood fill."""
    unvisited, regions = set(np.ndindex(indices.shape)), []
    while unvisited:
        region = [unvisited.pop()]
        for y, x in region:
            for neighbor in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                if neighbor in unvisited and indices[neighbor] == indices[y, x]:
                    unvisited.remove(neighbor)
                    region.append(neighbor)
        regions.append(region)
    return regions


@pytest.mark.parametrize("min_size", [2, 5, 60])
@pytest.mark.parametrize(
    ("image", "options"),
    [
        (make_photo(90, 60), {"colors": 12}),
        (make_photo(90, 60), {"palette": "pico8"}),
        (make_icon(), {"colors": 9}),
        (make_noise(40, 30), {"colors": 30}),
        (make_noise(1, 200), {"colors": 3}),
    ],
    ids=["photo", "pico8", "icon", "noise", "column"],
)
def test_no_region_is_smaller_than_min_region(image, options, min_size):
    plain, result = quantize(image, **options), quantize(image, min_region=min_size, **options)
    assert min(map(len, list_regions(result.indices))) >= min_size
    assert (
        result.counts == np.bincount(result.indices.ravel(), minlength=len(result.counts)).tolist()
    )
    plain_pixels, pixels = to_rgba(plain.to_array()), to_rgba(result.to_array())
    for region in list_regions(plain.indices):
        if len(region) >= min_size:
            selection = tuple(np.transpose(region))
            assert np.array_equal(pixels[selection], plain_pixels[selection])


def test_small_region_joins_neighbor_with_minimum_error():
    row = np.array([[0] * 9 + [200] + [255] * 4 + [40] + [0] * 4], np.uint8)
    expected = [0] * 9 + [255] * 5 + [0] * 5
    assert quantize(row, min_region=3).to_array()[0, :, 0].tolist() == expected
    assert len(quantize(row, min_region=100).palette) == 1


@pytest.mark.parametrize(
    "options", [{"dither": True}, {"quality": 30}, {"max_size": 3000}], ids=str
)
@pytest.mark.parametrize("format", ["png", "gif"])
def test_scale_repeats_finished_pixels(options, format):
    result = quantize(make_photo(45, 30), 16, scale=3, format=format, **options)
    assert (result.stats.width, result.stats.height, sum(result.counts)) == (135, 90, 135 * 90)
    assert np.array_equal(result.indices, result.indices[::3, ::3].repeat(3, 0).repeat(3, 1))
    assert np.array_equal(to_rgba(result.to_bytes())[..., :3], result.to_array())
    assert len(result.to_bytes()) <= options.get("max_size", np.inf)
    assert open_image(result.to_bytes("webp")).size == (135, 90)
    if "dither" in options:
        plain = quantize(make_photo(45, 30), 16, format=format, **options)
        assert np.array_equal(result.indices[::3, ::3], plain.indices)


@pytest.mark.parametrize(
    "options", [{"resize": "17x"}, {"resize": "90x50", "fit": "cover"}], ids=str
)
def test_nearest_resampling_adds_no_color(options):
    image = make_few_color_image(5)
    for frames in (image, [image, image[::-1]]):
        result = quantize(frames, 256, resample="nearest", **options)
        assert find_distinct_colors(result.to_array()) == find_distinct_colors(image)


def test_weights_flag_equals_keyword_and_is_never_overwritten(cli):
    weights = np.zeros((100, 150), np.uint8)
    weights[:30, :40] = 255
    write_image(Path("a.png"), make_photo())
    write_image(Path("weights.png"), weights)
    cli("a.png", "--weights", "weights.png", "-o", "b.png")
    assert Path("b.png").read_bytes() == quantize("a.png", weights=weights).to_bytes()
    assert Path("b.png").read_bytes() != quantize("a.png").to_bytes()
    cli("a.png", "--weights", "weights.png", "-o", "weights.png", "-f", status=1)
    assert "--weights" in cli("a.png", "--weights", "missing.png", status=2).stderr
