"""Decoding of still images: formats, modes, bit depths, ICC profiles and invalid input."""

import io
import struct
import sys

import numpy as np
import pillow_heif
import pytest
import tifffile
from images import (
    build_png_chunk,
    build_raw_png,
    encode_image,
    find_distinct_colors,
    make_few_color_image,
    make_noise,
    make_photo,
    make_screenshot,
    make_solid_image,
    open_image,
    parse_png_chunks,
    to_rgba,
)
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from profiles import DISPLAY_P3, LINEAR_GRAY

from quantize import InputError, QuantizeWarning, quantize
from quantize.color.pixels import get_channels
from quantize.formats.reading.sources import read_raster


def read_pixels(source, **options):
    return get_channels(next(read_raster(source, **options).iter_frames()).pixels)


def encode_tiff(array, **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **settings)
    return file.getvalue()


def encode_heic(array):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(array)).save(file, quality=95)
    return file.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "PPM"])
def test_format_is_detected_from_content(format, working_directory):
    data = encode_image(make_photo(), format)
    (working_directory / "mislabeled.jpg").write_bytes(data)
    assert (read_pixels("mislabeled.jpg") == to_rgba(data)).all()


def test_heic_decodes_and_requires_pillow_heif(monkeypatch):
    data = encode_heic(make_photo())
    assert np.abs(read_pixels(data)[..., :3] - make_photo().astype(int)).mean() < 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="pip install pillow-heif"):
        quantize(data)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr"])
def test_pillow_modes_convert_to_rgba(mode):
    image = (
        Image.fromarray(make_noise(30, 20, 4))
        .convert("RGB" if mode == "P" else "RGBA")
        .convert(mode)
    )
    assert (read_pixels(image) == to_rgba(image)).all()
    assert (read_pixels(encode_image(image, "TIFF")) == to_rgba(encode_image(image, "TIFF"))).all()


def test_lab_converts_to_srgb():
    lab = Image.new("RGB", (4, 4), (200, 60, 50)).convert("LAB")
    for source in (lab, encode_image(lab, "TIFF")):
        assert np.abs(read_pixels(source) - np.array([200, 60, 50, 255])).max() <= 2


def test_cmyk_jpeg_converts_to_srgb():
    data = encode_image(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "JPEG")
    assert np.abs(read_pixels(data) - np.array([255, 0, 0, 255])).max() <= 2


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bit_gray_is_scaled(format):
    data = encode_image(np.array([[0, 257, 32896, 65535]], np.uint16), format)
    assert read_pixels(data)[0, :, 0].tolist() == [0, 1, 128, 255]


@pytest.mark.parametrize(
    ("depth", "color_type", "row", "key"),
    [
        (1, 0, b"\x80", b"\0\1"),
        (2, 0, b"\x60", b"\0\1"),
        (4, 0, b"\x56", b"\0\5"),
        (8, 0, b"\x10\x11", b"\0\x10"),
        (16, 0, b"\x10\x01\x10\x02", b"\x10\x01"),
        (8, 2, b"\1\2\3\1\2\4", b"\0\1\0\2\0\3"),
        (16, 2, b"\1\1\2\2\3\3\1\1\2\2\3\4", b"\1\1\2\2\3\3"),
    ],
)
def test_png_color_key_makes_only_exact_matches_transparent(depth, color_type, row, key):
    data = build_raw_png(2, depth, color_type, [row], build_png_chunk(b"tRNS", key))
    assert read_pixels(data)[0, :, 3].tolist() == [0, 255]


@pytest.mark.parametrize("channel_count", [3, 4])
def test_large_png_matches_pillow_and_truncation_is_detected(channel_count):
    image = to_rgba(make_photo(1900, 1200))
    image[::3, :, 3] = make_noise(1900, 400, 1)[..., 0]
    data = encode_image(image[..., :channel_count], compress_level=1)
    assert (read_pixels(data) == to_rgba(data)).all()
    with pytest.raises(InputError, match="truncated"):
        read_raster(data[: len(data) // 2])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode_image(make_photo(48, 32), format, exif=exif)
    expected = to_rgba(ImageOps.exif_transpose(open_image(data)))
    assert expected.shape[:2] == ((48, 32) if orientation > 4 else (32, 48))
    assert (read_pixels(data) == expected).all()
    assert (read_pixels(open_image(data)) == expected).all()


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_corrupt_exif_is_ignored():
    data = encode_image(make_photo(), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7fnonsense")
    assert read_pixels(data).shape == (100, 150, 4)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_display_p3_converts_to_srgb(mode):
    image = Image.fromarray(make_solid_image((200, 60, 50, 77)))
    image = image.convert("RGB").quantize(2) if mode == "P" else image.convert(mode)
    result = quantize(encode_image(image, icc_profile=DISPLAY_P3))
    assert find_distinct_colors(to_rgba(result.to_bytes())) == {
        (217, 42, 39, 77 if mode == "RGBA" else 255)
    }
    assert b"iCCP" not in parse_png_chunks(result.to_bytes())


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_gray_icc_profile_is_applied(mode):
    data = encode_image(Image.new(mode, (4, 4), (128, 99)[: len(mode)]), icc_profile=LINEAR_GRAY)
    assert find_distinct_colors(read_pixels(data)) == {(188, 188, 188, 99 if mode == "LA" else 255)}


def test_srgb_profile_leaves_pixels_unchanged():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = encode_image(make_noise(99, 99), icc_profile=profile)
    assert (read_pixels(data) == to_rgba(make_noise(99, 99))).all()


def test_invalid_icc_profile_warns():
    with pytest.warns(QuantizeWarning, match="profile"):
        result = quantize(encode_image(make_few_color_image(4), icc_profile=b"nonsense"))
    assert (result.to_array() == make_few_color_image(4)).all()


def test_gamma_and_chromaticity_chunks_are_preserved():
    tags = {b"gAMA": struct.pack(">I", 70000), b"cHRM": struct.pack(">8I", *range(10001, 10009))}
    result = quantize(
        build_raw_png(1, 8, 2, [b"\x10\x20\x30"], *map(build_png_chunk, tags, tags.values()))
    )
    assert tags.items() <= parse_png_chunks(result.to_bytes()).items()
    assert list(result.palette) == [(16, 32, 48)]


@pytest.mark.parametrize("format", ["png", "bmp", "tiff"])
def test_dpi_is_preserved_and_swapped_by_orientation(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = quantize(encode_image(make_photo(), "JPEG", dpi=(300, 150), exif=exif)).to_bytes(format)
    assert tuple(map(round, open_image(data).info["dpi"])) == (150, 300)


@pytest.mark.parametrize("format", ["png", "gif", "webp", "bmp", "tiff"])
def test_exif_xmp_and_comments_are_stripped(format):
    exif, png_info = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x013B] = "SECRET"
    exif.get_ifd(0x8825)[0x12] = "SECRET"
    png_info.add_text("Comment", "SECRET")
    for data in (
        encode_image(make_photo(), "JPEG", exif=exif, comment="SECRET", xmp=b"<a>SECRET</a>"),
        encode_image(make_photo(), "PNG", exif=exif, pnginfo=png_info),
    ):
        assert b"SECRET" in data
        assert b"SECRET" not in quantize(data).to_bytes(format)


def encode_two_pages(format):
    extra_pages = [Image.fromarray(make_solid_image((0, 0, 255), 16, 8))]
    return encode_image(
        make_solid_image((254, 0, 0)), format, save_all=True, append_images=extra_pages
    )


def test_mpo_is_read_as_single_frame():
    for source in (encode_two_pages("MPO"), open_image(encode_two_pages("MPO"))):
        assert quantize(source).indices.shape == (32, 32)


def test_multi_page_tiff_requires_valid_frame_option():
    for source in (encode_two_pages("TIFF"), open_image(encode_two_pages("TIFF"))):
        with pytest.raises(InputError, match=r"2 pages.*frame"):
            quantize(source)
    assert (
        quantize(encode_two_pages("TIFF"), frame=1).to_array()
        == make_solid_image((0, 0, 255), 16, 8)
    ).all()
    with pytest.raises(InputError, match="the last is 1"):
        quantize(encode_two_pages("TIFF"), frame=2)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u2"])
@pytest.mark.parametrize("layout", ["gray", "contig", "separate"])
def test_float_and_16_bit_tiffs_decode_in_each_planar_layout(dtype, layout):
    image = make_photo()[..., 0] if layout == "gray" else make_photo()
    samples = image.astype(dtype) * 257 if dtype == "u2" else (image / 255).astype(dtype)
    settings = {} if layout == "gray" else {"photometric": "rgb", "planarconfig": layout}
    data = encode_tiff(np.moveaxis(samples, 2, 0) if layout == "separate" else samples, **settings)
    assert (read_pixels(data) == to_rgba(image)).all()


def test_multichannel_tiff_requires_frame_option():
    bands = make_noise(20, 10, 6)
    data = encode_tiff(bands, photometric="minisblack", planarconfig="contig")
    with pytest.raises(InputError, match="6 pages or channels"):
        read_raster(data)
    assert (read_pixels(data, frame=4)[..., 0] == bands[..., 4]).all()


@pytest.mark.parametrize("channel_count", [None, 1, 3, 4])
def test_arrays_of_each_dtype_and_memory_layout_are_read(channel_count):
    image = make_noise(30, 20, channel_count or 1)[..., slice(None) if channel_count else 0]
    expected = to_rgba(image[..., 0] if channel_count == 1 else image)
    image_16_bit = image.astype("u2") * 257
    for array in (
        image,
        image_16_bit,
        image_16_bit.astype(">u2"),
        image / 255,
        (image / 255).astype("f4"),
    ):
        assert (read_pixels(array) == expected).all()
        assert (read_pixels(np.asfortranarray(array)) == expected).all()
        assert (read_pixels(array[::-2, 1::3]) == expected[::-2, 1::3]).all()
    assert (read_pixels(image > 127) == read_pixels((image > 127) * np.uint8(255))).all()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5, "u1"), r"\(5,\)"),
        (np.zeros((3, 8, 9), "u1"), r"\(3, 8, 9\)"),
        (np.zeros((0, 4, 3), "u1"), r"\(0, 4, 3\)"),
        (np.full((2, 2, 3), 200.0), "from 200 to 200"),
        (np.full((2, 2), np.nan), "nan"),
        (np.full((2, 2), 700, "i8"), "int64"),
        (np.full((2, 2), "a"), "U1"),
        ([[1, 2]], "got list"),
    ],
)
def test_invalid_array_error_describes_input(array, message):
    with pytest.raises(InputError, match=message):
        quantize(array)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "PPM"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_truncated_file_error_is_one_line_with_file_name(format, working_directory):
    data = encode_image(make_photo(), format)
    for length in (0, 3, 20, 60, len(data) // 2):
        (working_directory / "truncated.img").write_bytes(data[:length])
        with pytest.raises(InputError, match=r"^truncated\.img: [^\n]+$"):
            quantize("truncated.img")


@pytest.mark.parametrize("format", ["PNG", "GIF", "TIFF", "WEBP", "BMP", "JPEG"])
@pytest.mark.filterwarnings("ignore")
def test_corrupted_byte_decodes_or_raises_input_error(format):
    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(60):
        data = bytearray(encode_image(make_photo(20, 12), format))
        data[rng.integers(min(150, len(data)))] = rng.integers(256)
        try:
            assert quantize(bytes(data), max_pixels=10_000).to_bytes()
        except InputError:
            rejected_count += 1
    assert 0 < rejected_count < 60


def test_postscript_and_urls_are_rejected():
    with pytest.raises(InputError, match="not a JPEG"):
        quantize(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    with pytest.raises(InputError, match="cannot be read"):
        quantize("https://example.invalid/a.png")


def test_pixel_limit_is_checked_from_header():
    with pytest.raises(InputError, match=r"20000x20000 is over the limit of 300,000,000"):
        quantize(build_raw_png(20_000, 8, 2, [b""], height=20_000))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP"])
def test_pillow_max_image_pixels_is_never_modified(format, monkeypatch):
    class GuardedModule(type(Image)):
        def __setattr__(self, name, value):
            assert name != "MAX_IMAGE_PIXELS"
            super().__setattr__(name, value)

    data = encode_image(make_photo(800, 600), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 200_000)
    Image.__class__ = GuardedModule
    try:
        if format in ("JPEG", "TIFF", "WEBP"):
            with pytest.raises(InputError, match=r"raise PIL\.Image\.MAX_IMAGE_PIXELS"):
                quantize(data)
        else:
            assert quantize(data).indices.shape == (600, 800)
    finally:
        Image.__class__ = GuardedModule.__base__


def test_12_bit_tiff_is_scaled():
    data = bytearray(
        encode_tiff(np.frombuffer(b"\x00\x08\x00\xff\xff\xff\0\0", "<u2").reshape(1, 4))
    )
    data[data.index(struct.pack("<HHIH", 258, 3, 1, 16)) + 8] = 12
    assert read_pixels(bytes(data))[0, :, 0].tolist() == [0, 128, 255, 255]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_miniswhite_tiff_is_inverted(dtype):
    data = encode_tiff(np.zeros((8, 8), dtype), photometric="miniswhite")
    assert find_distinct_colors(read_pixels(data)) == {(255,) * 4}


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_tiff_profile_orientation_and_dpi_apply_to_integer_and_float_samples(dtype):
    samples = make_solid_image((200, 60, 50), 40, 20)
    settings = {"resolution": (100, 200), "extratags": [(274, "H", 1, 6)], "photometric": "rgb"}
    result = quantize(
        encode_tiff(samples if dtype == "u1" else samples / 255, iccprofile=DISPLAY_P3, **settings)
    )
    assert (result.indices.shape, list(result.palette)) == ((40, 20), [(217, 42, 39)])
    assert tuple(map(round, open_image(result.to_bytes()).info["dpi"])) == (200, 100)


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (
            np.float32([0.2, 0, 0, 0.2]),
            {"photometric": "rgb", "extrasamples": [1]},
            (255, 0, 0, 51),
        ),
        (
            np.float32([0.2, 0, 0, 0.2]),
            {"photometric": "rgb", "extrasamples": [0]},
            (51, 0, 0, 255),
        ),
        (
            np.float32([1, 0.2]),
            {"photometric": "minisblack", "extrasamples": [2]},
            (255, 255, 255, 51),
        ),
        (np.uint8([9, 8, 7, 0, 0]), {"photometric": "rgb", "extrasamples": [0, 0]}, (9, 8, 7, 255)),
        (np.uint16([48 * 655, 56 * 256, 39 * 256]), {"photometric": "cielab"}, (200, 60, 50, 255)),
    ],
)
def test_tiff_channels_follow_photometric_and_extrasamples_tags(values, settings, expected):
    pixels = read_pixels(encode_tiff(np.tile(values, (8, 8, 1)), planarconfig="contig", **settings))
    assert pixels[0, 0].tolist() == pytest.approx(expected, abs=4)


def test_imagej_stack_with_single_ifd_is_rejected():
    with pytest.raises(InputError, match="5 slices"):
        read_raster(encode_tiff(np.zeros((5, 8, 8), "u1"), imagej=True, truncate=True))


def test_nclx_primaries_convert_to_srgb():
    red = make_solid_image((200, 60, 50))
    for data in (encode_image(red, "AVIF", quality=100), encode_heic(red)):
        display_p3_data = data.replace(b"colrnclx\0\1", b"colrnclx\0\x0c")
        assert read_pixels(data)[9, 9].tolist() == pytest.approx([200, 60, 50, 255], abs=3)
        assert read_pixels(display_p3_data)[9, 9].tolist() == pytest.approx(
            [217, 42, 39, 255], abs=3
        )


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize(
    "image", [make_screenshot(), make_noise(300, 300, 4)], ids=["runs", "noise"]
)
def test_icc_conversion_matches_little_cms(image, mode):
    pillow_image, profile = Image.fromarray(image).convert(mode), io.BytesIO(DISPLAY_P3)
    expected = ImageCms.profileToProfile(pillow_image, profile, ImageCms.createProfile("sRGB"))
    assert np.array_equal(
        read_pixels(encode_image(pillow_image, icc_profile=DISPLAY_P3)), to_rgba(expected)
    )


@pytest.mark.parametrize("frame_count", [1, 2])
def test_png_with_pixel_data_checksum_mismatch_is_rejected(frame_count):
    png = bytearray(quantize([make_photo(), make_photo()[::-1]][:frame_count]).to_bytes())
    png[-13] ^= 1
    with pytest.raises(InputError, match=r"damaged.*checksum"):
        quantize(bytes(png))
