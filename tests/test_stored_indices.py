"""An indexed input keeps its color table and indices, and 16-bit labels stay distinct."""

from pathlib import Path

import numpy as np
import pytest
from images import encode_image, make_noise, make_photo, open_image, read_timeline, to_rgba
from PIL import Image

from quantize import (
    InputError,
    OptionError,
    Palette,
    QuantizeWarning,
    extract_palette,
    quantize,
    quantize_files,
)

# Entry 0 is reserved and unused, entries 1 and 3 are equal, and entry 7 is unused.
COLOR_TABLE = np.uint8(
    [[255, 0, 255], [200, 9, 9], [0, 0, 0], [200, 9, 9], [9, 99, 9], [5, 5, 99], [1, 2, 3], [7] * 3]
)
INDICES = make_noise(24, 16)[..., 0] % 6 + 1
INDEXED_FORMATS = ["png", "gif", "bmp", "tiff"]


def build_indexed_image(indices=INDICES, table=COLOR_TABLE):
    image = Image.fromarray(indices)
    image.putpalette(table.tobytes())
    return image


def encode_indexed(format="png", indices=INDICES, table=COLOR_TABLE, **settings):
    return encode_image(build_indexed_image(indices, table), format, optimize=False, **settings)


@pytest.mark.parametrize("input_format", INDEXED_FORMATS)
@pytest.mark.parametrize("output_format", INDEXED_FORMATS)
def test_conversion_preserves_color_table_and_indices(input_format, output_format):
    result = quantize(encode_indexed(input_format), format=output_format, dither=True)
    assert np.array_equal(result.palette.colors, COLOR_TABLE)
    assert np.array_equal(open_image(result.to_bytes()), INDICES)
    assert open_image(result.to_bytes()).getpalette()[:24] == COLOR_TABLE.ravel().tolist()
    assert (result.stats.fidelity, result.notes) == ("lossless", ())


def test_raw_output_and_pillow_input_keep_indices():
    expected = (INDICES[:, ::2] << 4 | INDICES[:, 1::2]).tobytes()
    assert quantize(build_indexed_image(), format="bin").to_bytes() == expected


@pytest.mark.parametrize("format", ["gif", "bmp"])
def test_identity_gray_table_is_kept(format):
    table = np.arange(8, dtype=np.uint8)[:, None].repeat(3, axis=1)
    result = quantize(encode_indexed(format, table=table))
    assert np.array_equal(result.palette.colors, table)
    assert np.array_equal(result.indices, INDICES)


@pytest.mark.parametrize("input_format", ["png", "gif"])
@pytest.mark.parametrize("output_format", ["png", "gif", "tiff"])
def test_transparent_entry_keeps_index_and_color(input_format, output_format):
    source = encode_indexed(input_format, transparency=3)
    result = quantize(source, format=output_format)
    assert result.stats.lossless
    for candidate in (result, quantize(result.to_bytes())):
        assert candidate.palette.rgba[3].tolist() == [200, 9, 9, 0]
        assert np.array_equal(candidate.indices, INDICES)


def test_unused_transparent_entry_does_not_prevent_bmp():
    source = encode_indexed(transparency=0)
    assert np.array_equal(open_image(quantize(source).to_bytes("bmp")), INDICES)


def test_geometry_and_alpha_options_keep_indices():
    exif = Image.Exif()
    exif[0x0112] = 3
    result = quantize(encode_indexed(transparency=3, exif=exif), rotate=90, background="white")
    assert np.array_equal(result.indices, np.rot90(INDICES))
    assert result.palette.hex[3] == "#ffffff"


@pytest.mark.parametrize("input_format", ["png", "gif"])
@pytest.mark.parametrize("output_format", ["png", "gif"])
def test_animation_keeps_indices(input_format, output_format):
    frames = np.stack([INDICES, INDICES[::-1] % 3 + 4, INDICES[:, ::-1] % 2 + 1])
    settings = {
        "save_all": True,
        "append_images": [*map(build_indexed_image, frames[1:])],
        "duration": 50,
    }
    source = encode_indexed(input_format, **settings)
    result = quantize(source, format=output_format)
    assert np.array_equal(result.indices, frames)
    assert np.array_equal(quantize(result.to_bytes()).indices, frames)
    assert np.array_equal(
        read_timeline(result.to_bytes())[2][0], to_rgba(build_indexed_image(frames[2]))
    )
    assert np.array_equal(quantize(source, frame=1).indices, frames[1])


def test_input_used_as_palette_keeps_duplicate_entries_distinct():
    Path("a.bmp").write_bytes(encode_indexed("bmp"))
    assert np.array_equal(quantize("a.bmp", palette="a.bmp").indices, INDICES)
    recolored = quantize("a.bmp", palette="a.bmp", recolor="gray8")
    assert np.array_equal(recolored.indices, INDICES)


def test_color_limit_drops_only_trailing_unused_entries():
    result = quantize(encode_indexed(), colors=7)
    assert np.array_equal(result.palette.colors, COLOR_TABLE[:7])
    assert np.array_equal(result.indices, INDICES)


@pytest.mark.parametrize("options", [{"colors": 6}, {"quality": 99}, {"palette": "pico8"}], ids=str)
def test_renumbered_indices_add_note(options):
    Path("a.bmp").write_bytes(encode_indexed("bmp"))
    (outcome,) = quantize_files("a.bmp", **options)
    assert outcome.notes == ("its palette indices were renumbered",)


def test_api_warns_if_only_indices_change():
    two_transparent_entries = encode_indexed(transparency=b"\xff\0\0")
    with pytest.warns(QuantizeWarning, match="renumbered"):
        result = quantize(two_transparent_entries, format="gif")
    assert np.array_equal(to_rgba(result.to_bytes()), to_rgba(two_transparent_entries))


def test_sort_index_exports_color_table(cli):
    Path("a.png").write_bytes(encode_indexed(transparency=0))
    palette = extract_palette("a.png", sort="index")
    assert np.array_equal(palette.rgba, np.c_[COLOR_TABLE, [0, *[255] * 7]])
    assert palette.shares == pytest.approx(np.bincount(INDICES.ravel(), minlength=8) / INDICES.size)
    cli("a.png", "--extract", "--sort", "index", "-o", "a.gpl")
    assert Palette.load("a.gpl") == palette
    process = cli("a.png", "--extract", "--sort", "index", "-c", 4, "-o", "a.pal")
    assert "written opaque" in process.stderr
    assert np.array_equal(Palette.load("a.pal").colors, COLOR_TABLE[:4])


def test_sort_index_rejects_true_color_and_conflicting_options():
    with pytest.raises(InputError, match="needs an indexed image"):
        extract_palette(make_photo(), sort="index")
    with pytest.raises(OptionError, match="keep"):
        extract_palette(encode_indexed(), sort="index", keep="red")


@pytest.mark.filterwarnings("ignore::quantize.QuantizeWarning")
@pytest.mark.parametrize("format", ["PNG", "TIFF", None])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, 2, 6, 7], [0, 1, 2, 6, 7]),
        ([0, 1, 1000, 1001, 26000], [0, 1, 4, 5, 101]),
        ([0, 1, 65533, 65534, 65535], [0, 1, 253, 254, 255]),
        ([0, 257, 514, 32896, 65535], [0, 1, 2, 128, 255]),
    ],
)
def test_16_bit_labels_stay_distinct(values, expected, format):
    labels = np.uint16(values)[INDICES % 5]
    result = quantize(encode_image(labels, format) if format else labels)
    assert np.array_equal(result.to_array()[..., 0], np.uint8(expected)[INDICES % 5])


@pytest.mark.parametrize("levels", [range(11), (0, 255)])
def test_gray_table_keeps_indices_in_bmp_and_as_palette(levels):
    indices = np.array([[len(levels) - 1, 1, 0, 1]], np.uint8)
    image = Image.fromarray(indices, "P")
    image.putpalette(np.repeat(levels, 3).tolist())
    quantize(image).save("gray.bmp")
    assert np.array_equal(np.asarray(Image.open("gray.bmp")), indices)
    result = quantize("gray.bmp", palette="gray.bmp")
    assert np.array_equal(result.indices, indices)
    assert len(result.palette) == len(levels)
