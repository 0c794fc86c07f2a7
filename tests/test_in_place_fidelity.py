"""In-place conversion is lossless by default; with a lossy option it changes only colors."""

import base64
import io
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from images import (
    ROOT,
    SAMPLES,
    build_png_chunk,
    build_raw_png,
    encode_animation,
    encode_image,
    make_few_color_image,
    make_icon,
    make_noise,
    make_photo,
    make_screenshot,
    open_image,
    parse_png_chunks,
    read_timeline,
    to_rgba,
    write_image,
)
from PIL import Image, ImageCms
from profiles import DISPLAY_P3

from quantize import OptionError, quantize, quantize_files
from quantize.color.pixels import pack_pixels
from quantize.engine.metrics.ssimulacra2 import compute_ssimulacra2


def convert_in_place(name, data, **options):
    Path(name).write_bytes(data)
    (outcome,) = quantize_files(name, in_place=True, **options)
    return outcome, Path(name).read_bytes()


def insert_chunks(png, leading=b"", trailing=b""):
    """Insert the `leading` bytes after IHDR and the `trailing` bytes before IEND."""
    return png[:33] + leading + png[33:-12] + trailing + png[-12:]


def build_exif(orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "secret"
    return exif.tobytes()


def build_sprite(*transparent_colors):
    sprite = np.dstack([make_few_color_image(8), np.full((30, 40), 255, np.uint8)])
    sprite[0, : len(transparent_colors)] = [(*color, 0) for color in transparent_colors]
    return sprite


def build_bmp_with_alpha(rgba):
    masks = (0xFF, 0xFF00, 0xFF0000, 0xFF000000)
    info = struct.pack("<IiiHHI20x4I52x", 108, rgba.shape[1], -len(rgba), 1, 32, 3, *masks)
    return struct.pack("<2sI4xI", b"BM", 122 + rgba.size, 122) + info + rgba.tobytes()


def corrupt_crc(chunk):
    return chunk[:-1] + bytes([chunk[-1] ^ 1])


LINEAR_GAMMA_CHUNK = build_png_chunk(b"gAMA", struct.pack(">I", 100_000))
REDUCIBLE_FILES = {
    "rgb.png": lambda: encode_image(make_few_color_image(200, 99, 99)),
    "alpha.png": lambda: encode_image(make_few_color_image(50, channels=4)),
    "key.png": lambda: encode_image(build_sprite((255, 0, 255))),
    "linear.png": lambda: insert_chunks(encode_image(make_few_color_image(9)), LINEAR_GAMMA_CHUNK),
    "animated.png": lambda: encode_animation(
        [make_few_color_image(9), make_few_color_image(9)[::-1]]
    ),
    "rgb.bmp": lambda: encode_image(make_few_color_image(9), "BMP"),
    "rgb.tif": lambda: encode_image(make_few_color_image(9), "TIFF"),
}


@pytest.mark.parametrize("name", REDUCIBLE_FILES)
def test_default_shrinks_file_and_keeps_values(name):
    input_bytes = REDUCIBLE_FILES[name]()
    outcome, output_bytes = convert_in_place(name, input_bytes)
    assert (outcome.status, outcome.stats.fidelity) == ("ok", "lossless")
    assert len(output_bytes) < len(input_bytes)
    assert np.array_equal(
        open_image(output_bytes).convert("RGBA"), open_image(input_bytes).convert("RGBA")
    )
    assert open_image(output_bytes).info.get("gamma") == open_image(input_bytes).info.get("gamma")
    for (actual, duration), (expected, expected_duration) in zip(
        read_timeline(output_bytes), read_timeline(input_bytes), strict=True
    ):
        assert np.array_equal(actual, expected)
        assert duration == expected_duration


IRREDUCIBLE_FILES = {
    "labels.png": lambda: encode_image(np.uint8([0, 1, 2, 6, 7])[make_noise(99, 99)[..., 0] % 5]),
    "labels.tif": lambda: encode_image(make_noise(99, 99)[..., 0] % 5, "TIFF"),
    "heights.png": lambda: encode_image(make_photo()),
    "normals.png": lambda: encode_image(build_sprite((128, 128, 255), (60, 128, 235))),
    "wide_gamut.png": lambda: encode_image(make_few_color_image(9), icc_profile=DISPLAY_P3),
    "alpha.bmp": lambda: build_bmp_with_alpha(make_few_color_image(9, channels=4)),
}


@pytest.mark.parametrize("name", IRREDUCIBLE_FILES)
def test_default_keeps_file_that_would_lose_values(name):
    input_bytes = IRREDUCIBLE_FILES[name]()
    outcome, output_bytes = convert_in_place(name, input_bytes)
    assert outcome.status == "kept"
    assert output_bytes == input_bytes


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
def test_default_keeps_indices_of_indexed_file(format):
    image = Image.fromarray(make_noise(99, 99)[..., 0] % 3 * 2)
    image.putpalette(bytes([9, 9, 9, 1, 2, 3, 9, 9, 9, 7, 7, 7, 200, 0, 0]))
    input_bytes = encode_image(image, format, optimize=False, compress_level=0)
    outcome, output_bytes = convert_in_place(f"a.{format}", input_bytes)
    assert outcome.status == ("kept" if format == "GIF" and output_bytes == input_bytes else "ok")
    assert np.array_equal(open_image(output_bytes), image)
    assert open_image(output_bytes).getpalette()[:15] == image.getpalette()


def test_one_summary_line_suggests_quality_90(cli):
    for name in ("a.png", "b.png"):
        write_image(Path(name), make_photo())
    lines = [line for line in cli(".", "--in-place").stdout.splitlines() if "--quality" in line]
    assert lines == ["Kept 2 files to avoid loss; --quality 90 reduces them."]


@pytest.mark.parametrize("option", [{"resize": "9x"}, {"bits": 565}, {"shared_palette": True}])
def test_default_rejects_option_that_changes_pixels(option):
    with pytest.raises(OptionError, match="alone is lossless"):
        quantize_files(write_image(Path("a.png"), make_photo()), in_place=True, **option)


@pytest.mark.parametrize("arguments", [[], ["--quality", "90"]])
def test_pre_commit_hook_skips_unsupported_files_and_accepts_leading_hyphen(cli, arguments):
    entry = re.search("entry: quantize (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())[1]
    files = {
        "default.png": encode_animation(
            [make_photo(), make_noise(150, 100), make_photo()], default_image=True
        ),
        "jpeg.png": encode_image(make_photo(), "JPEG"),
        "pointer.png": b"version https://git-lfs.github.com/spec/v1\n",
        "truncated.png": encode_image(make_photo())[:999],
        "noise.png": encode_image(make_noise(64, 64)),
        "-1.png": encode_image(make_few_color_image(9)),
    }
    for name, data in files.items():
        Path(name).write_bytes(data)
    records = cli.run_json(*entry.split(), *arguments, *files)
    assert [record["status"] for record in records] == [*["skipped"] * 4, "kept", "ok"]
    assert [name for name, data in files.items() if Path(name).read_bytes() != data] == ["-1.png"]
    cli(*entry.split(), "missing.png", status=1)


def make_saturated_red_image():
    image = np.full((64, 96, 3), (255, 0, 0), np.uint8)
    image[16:48, 24:72] = (240, 30, 20)
    return image


def build_cicp_chunk(primaries, transfer):
    return build_png_chunk(b"cICP", bytes([primaries, transfer, 0, 1]))


UNREPRESENTABLE_FILES = {
    "profile.png": (
        "gamut",
        lambda: encode_image(make_saturated_red_image(), icc_profile=DISPLAY_P3),
    ),
    "profile.webp": (
        "gamut",
        lambda: encode_image(make_photo() & np.uint8([255, 63, 0]), "WEBP", icc_profile=DISPLAY_P3),
    ),
    "cicp.png": (
        "gamut",
        lambda: insert_chunks(encode_image(make_saturated_red_image()), build_cicp_chunk(12, 13)),
    ),
    "pq.png": ("HDR", lambda: insert_chunks(encode_image(make_photo()), build_cicp_chunk(9, 16))),
    "16_bit.png": ("8 bits", lambda: build_raw_png(1, 16, 2, [bytes(range(6))])),
    "cmyk.tif": (
        "CMYK",
        lambda: encode_image(Image.fromarray(make_photo()).convert("CMYK"), "TIFF"),
    ),
}


@pytest.mark.parametrize("name", UNREPRESENTABLE_FILES)
@pytest.mark.parametrize("options", [{"quality": 90}, {"colors": 16}], ids=str)
def test_unrepresentable_color_is_skipped_with_reason(name, options):
    reason, build_file = UNREPRESENTABLE_FILES[name]
    outcome, output_bytes = convert_in_place(name, build_file(), **options)
    assert outcome.status == "skipped"
    assert reason in outcome.notes[-1]
    assert output_bytes == build_file()


def test_screenshot_with_display_profile_shrinks():
    srgb_profile, display_profile = ImageCms.createProfile("sRGB"), io.BytesIO(DISPLAY_P3)
    screenshot = ImageCms.profileToProfile(
        Image.fromarray(make_screenshot()), srgb_profile, display_profile
    )
    screenshot.paste((255, 95, 87, 255), (44, 44, 50, 50))  # A button just outside sRGB.
    input_bytes = insert_chunks(encode_image(screenshot), build_png_chunk(b"iDOT", bytes(28)))
    outcome, output_bytes = convert_in_place("a.png", input_bytes, quality=80)
    assert outcome.status == "ok"
    assert parse_png_chunks(output_bytes).keys() == {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
    assert np.abs(to_rgba(output_bytes).astype(int) - make_screenshot()).mean() < 1


@pytest.mark.parametrize("in_place", [False, True])
def test_score_is_computed_on_gamma_corrected_pixels(in_place):
    stored = np.rint(255 * (make_photo() / 255) ** 2.2).astype(np.uint8)
    Path("a.png").write_bytes(insert_chunks(encode_image(stored), LINEAR_GAMMA_CHUNK))
    linear = stored / 255
    srgb = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    (outcome,) = quantize_files("a.png", in_place=in_place, quality=80)
    assert "gamma" not in open_image(outcome.output).info
    score = compute_ssimulacra2(
        pack_pixels(np.rint(255 * srgb).astype(np.uint8)), pack_pixels(to_rgba(outcome.output))
    )
    assert score == pytest.approx(outcome.stats.score, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"colors": 8}, {"max_size": 2500}], ids=str)
def test_ancillary_chunks_keep_position_relative_to_idat(options):
    leading = {b"sRGB": b"\0", b"grAb": bytes(8), b"npTc": bytes(900), b"pHYs": bytes(range(9))}
    trailing = {b"tIME": b"\x07\xe0\1\1\0\0\0", b"tEXt": b"Title\0text"}
    image = make_few_color_image(9, 80, 60)
    image[0] = 255
    input_bytes = insert_chunks(
        encode_image(image),
        b"".join(map(build_png_chunk, leading, leading.values()))
        + build_png_chunk(b"bKGD", b"\0\xff" * 3),
        b"".join(map(build_png_chunk, trailing, trailing.values())),
    )
    outcome, output_bytes = convert_in_place("a.png", input_bytes, **options)
    chunks = parse_png_chunks(output_bytes)
    assert list(chunks) == [b"IHDR", *leading, b"PLTE", b"bKGD", b"IDAT", *trailing, b"IEND"]
    assert (leading | trailing).items() <= chunks.items()
    assert chunks[b"bKGD"][0] == outcome.palette.colors.sum(axis=1).argmax()
    assert outcome.output_bytes == len(output_bytes) <= options.get("max_size", len(input_bytes))


def test_unknown_unsafe_to_copy_chunk_blocks_replacement():
    input_bytes = insert_chunks(encode_image(make_photo()), build_png_chunk(b"caBX", b"signature"))
    outcome, output_bytes = convert_in_place("a.png", input_bytes, colors=8)
    assert "caBX" in outcome.error
    assert output_bytes == input_bytes


@pytest.mark.parametrize("options", [{"quality": 60}, {"colors": 8, "dither": True}], ids=str)
def test_nine_patch_border_is_exact(options):
    image = np.pad(make_icon() // np.uint8([4, 4, 4, 1]), ((1, 1), (1, 1), (0, 0)))
    image[0, 40:43] = image[50, 0] = (0, 0, 0, 255)
    outcome, output_bytes = convert_in_place("a.9.png", encode_image(image), **options)
    assert outcome.status == "ok"
    for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        assert np.array_equal(to_rgba(output_bytes)[edge], image[edge])
    for conflicting_options in ({"palette": "gameboy"}, {"resize": "50x", "colors": 9}):
        outcome, _ = convert_in_place("a.9.png", encode_image(image), **conflicting_options)
        assert outcome.status == "skipped"


def test_file_without_write_permission_is_skipped():
    write_image(Path("a.png"), make_photo()).chmod(0o444)
    (outcome,) = quantize_files("a.png", in_place=True, colors=4)
    assert (outcome.status, outcome.notes) == ("skipped", ("it has no write permission",))


def test_quality_target_keeps_file_if_output_is_larger():
    input_bytes = encode_image(make_photo(), "WEBP", quality=30)
    outcome, output_bytes = convert_in_place("a.webp", input_bytes, quality=70)
    assert outcome.status == "kept"
    assert output_bytes == input_bytes


EXIF_CHUNK = build_png_chunk(b"eXIf", build_exif(6)[6:])
ORIENTED_FILES = {
    "leading.png": lambda: insert_chunks(encode_image(make_photo()), EXIF_CHUNK),
    "trailing.png": lambda: insert_chunks(encode_image(make_photo()), trailing=EXIF_CHUNK),
    "a.webp": lambda: encode_image(make_photo(), "WEBP", lossless=True, exif=build_exif(6)),
}


@pytest.mark.parametrize("name", ORIENTED_FILES)
def test_pixel_layout_and_exif_orientation_are_preserved(name):
    outcome, output_bytes = convert_in_place(name, ORIENTED_FILES[name](), colors=256)
    assert outcome.status == "ok"
    assert b"secret" not in output_bytes
    assert dict(open_image(output_bytes).getexif()) == {0x0112: 6}
    assert np.abs(to_rgba(output_bytes).astype(int) - to_rgba(make_photo())).mean() < 3
    assert quantize(output_bytes).indices.shape == (150, 100)


def decode_in_chromium(page, data):
    script = """async (url) => {
        const image = new Image();
        image.src = url;
        await image.decode();
        const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
        context.drawImage(image, 0, 0);
        return [image.height, [...context.getImageData(0, 0, image.width, image.height).data]];
    }"""
    height, samples = page.evaluate(
        script, f"data:image/png;base64,{base64.b64encode(data).decode()}"
    )
    return np.reshape(samples, (height, -1, 4))


def test_chromium_renders_same_image_after_replacement(browser):
    page = browser.new_page()
    files = {name: build_file() for name, build_file in ORIENTED_FILES.items()}
    files["linear.png"] = insert_chunks(encode_image(make_photo()), LINEAR_GAMMA_CHUNK)
    files["logo.png"] = (SAMPLES / "logo.png").read_bytes()
    for name, input_bytes in files.items():
        outcome, output_bytes = convert_in_place(name, input_bytes, colors=256)
        expected = decode_in_chromium(page, input_bytes)
        actual = decode_in_chromium(page, output_bytes)
        assert (outcome.status, actual.shape) == ("ok", expected.shape), name
        assert np.abs(actual - expected).mean() < 3, name


LONG_ORIENTATION_CHUNK = build_png_chunk(
    b"eXIf", b"MM\0*" + struct.pack(">IHHHIII", 8, 1, 0x0112, 4, 1, 6, 0)
)
UNREPLACEABLE_FILES = {
    "described.tif": (lambda image: encode_image(image, "TIFF", description="3 nm"), "text tags"),
    "signed.tif": (lambda image: encode_image(image, "TIFF", artist="A"), "text tags"),
    "rotated.tif": (lambda image: encode_image(image, "TIFF", tiffinfo={274: 6}), "orientation"),
    "appended.png": (lambda image: encode_image(image) + b"PK archive", "data after the end"),
    "appended.gif": (lambda image: encode_image(image, "GIF") + b"PK", "data after the end"),
    "appended.webp": (lambda image: encode_image(image, "WEBP") + b"PK", "data after the end"),
    "appended.bmp": (lambda image: encode_image(image, "BMP") + b"PK", "data after the end"),
    "private.tif": (lambda image: encode_image(image, "TIFF", tiffinfo={65000: 7}), "private tags"),
    "repeated.png": (
        lambda image: insert_chunks(encode_image(image), 2 * LINEAR_GAMMA_CHUNK),
        "repeated or misplaced gAMA",
    ),
    "long.png": (
        lambda image: insert_chunks(encode_image(image), LONG_ORIENTATION_CHUNK),
        "nonstandard type",
    ),
}


@pytest.mark.parametrize("options", [{}, {"colors": 4}], ids=str)
@pytest.mark.parametrize("name", UNREPLACEABLE_FILES)
def test_file_with_content_that_would_be_lost_is_not_replaced(name, options):
    encode, cause = UNREPLACEABLE_FILES[name]
    input_bytes = encode(make_few_color_image(9))
    outcome, output_bytes = convert_in_place(name, input_bytes, **options)
    assert cause in outcome.error
    assert output_bytes == input_bytes


WIDE_CHROMATICITIES = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
IGNORED_CHUNKS = {
    "cHRM without gAMA": (build_png_chunk(b"cHRM", WIDE_CHROMATICITIES), b""),
    "gAMA after IDAT": (b"", LINEAR_GAMMA_CHUNK),
    "cICP after IDAT": (b"", build_png_chunk(b"cICP", bytes([12, 13, 0, 1]))),
    "damaged gAMA": (corrupt_crc(LINEAR_GAMMA_CHUNK), b""),
    "damaged eXIf": (corrupt_crc(build_png_chunk(b"eXIf", build_exif(6)[6:])), b""),
}


@pytest.mark.parametrize("name", IGNORED_CHUNKS)
def test_chunk_that_browsers_ignore_has_no_effect(name):
    png = encode_image(make_photo())
    _, expected = convert_in_place("a.png", png, colors=8)
    _, output = convert_in_place("b.png", insert_chunks(png, *IGNORED_CHUNKS[name]), colors=8)
    assert np.array_equal(to_rgba(output), to_rgba(expected))
    assert not {b"gAMA", b"cICP", b"eXIf"} & set(parse_png_chunks(output))


@pytest.mark.parametrize("prefix", [b"", b"Exif\0\0"])
def test_exif_keeps_prefix_that_decides_whether_browsers_apply_it(prefix):
    chunk = build_png_chunk(b"eXIf", prefix + build_exif(6)[6:])
    _, output = convert_in_place(
        "a.png", insert_chunks(encode_image(make_photo()), chunk), colors=8
    )
    assert parse_png_chunks(output)[b"eXIf"].startswith(prefix + b"MM")


def test_animated_webp_with_profile_is_skipped():
    frames = [make_photo(), make_photo()[::-1]]
    input_bytes = encode_animation(frames, "WEBP", icc_profile=DISPLAY_P3)
    outcome, output_bytes = convert_in_place("a.webp", input_bytes, colors=8)
    assert outcome.status == "skipped"
    assert "not all viewers" in outcome.notes[-1]
    assert output_bytes == input_bytes


def test_gif_keeps_comment_and_profile_and_drops_xmp():
    profile, xmp = (b"!\xff\x0b%s\x02ab\0" % name for name in (b"ICCRGBG1012", b"XMP DataXMP"))
    input_bytes = encode_image(make_photo(), "GIF", comment="credit")[:-1] + profile + xmp + b";"
    outcome, output_bytes = convert_in_place("a.gif", input_bytes, colors=8)
    assert outcome.status == "ok"
    assert open_image(output_bytes).info["comment"] == b"credit"
    assert profile in output_bytes
    assert xmp not in output_bytes


def test_palette_file_is_not_replaced():
    write_image(Path("art/a.png"), make_photo())
    palette_path = write_image(Path("art/palette.png"), make_few_color_image(12))
    palette_bytes = palette_path.read_bytes()
    outcomes = quantize_files("art", colors=4, in_place=True, palette=palette_path)
    assert [outcome.status for outcome in outcomes] == ["ok", "skipped"]
    assert palette_path.read_bytes() == palette_bytes


@pytest.mark.parametrize("pattern", ["a[1]", "art/a[1]", "art/a[1]/*.png", "a[[]1]"])
def test_exclude_matches_name_with_brackets(pattern):
    path = write_image(Path("art/a[1]/x.png"), make_photo())
    write_image(Path("art/y.png"), make_photo())
    input_bytes = path.read_bytes()
    quantize_files("art", colors=4, in_place=True, exclude=[pattern])
    assert path.read_bytes() == input_bytes
    assert open_image(Path("art/y.png")).mode == "P"
