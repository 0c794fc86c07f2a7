"""Passthrough copies contain no private metadata, and resumed runs detect stale outputs."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from images import encode_animation, make_noise, make_photo, open_image, to_rgba, write_image
from PIL import Image, ImageCms

from quantize import OutputError, quantize_files
from quantize.formats.metadata import strip_metadata


def write_photo_with_metadata(path, **settings):
    """Write a photo with an ICC profile, orientation 6, and private EXIF, XMP and comment data."""
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "secret"
    exif.get_ifd(0x8825)[2] = (48.0, 51.0, 29.0)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return write_image(
        Path(path),
        make_photo(),
        exif=exif,
        icc_profile=profile,
        xmp=b"secret",
        comment=b"secret",
        **settings,
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.jpg", {}),
        ("a.jpg", {"progressive": True, "restart_marker_rows": 1}),
        ("a.png", {}),
        ("a.webp", {}),
    ],
)
def test_passthrough_copy_keeps_pixels_and_strips_private_metadata(name, settings):
    path = write_photo_with_metadata(name, **settings)
    path.write_bytes(path.read_bytes() + b"secret")
    (outcome,) = quantize_files(path, "out", quality=100, skip_if_larger=True)
    copy = open_image(outcome.output)
    assert (outcome.status, outcome.output_bytes) == ("kept", outcome.output.stat().st_size)
    assert b"secret" not in outcome.output.read_bytes()
    assert np.array_equal(to_rgba(copy), to_rgba(path))
    assert dict(copy.getexif()) == {0x0112: 6}
    assert copy.info["icc_profile"] == open_image(path).info["icc_profile"]


def test_strip_metadata_removes_gif_comment():
    frames = [make_photo(), make_noise(150, 100)]
    data = encode_animation(frames, "GIF", loop=3, comment=b"secret")
    assert b"secret" in data
    assert strip_metadata(data) == encode_animation(frames, "GIF", loop=3)


def test_format_without_metadata_stripping_is_quantized():
    (outcome,) = quantize_files(
        write_photo_with_metadata("a.avif", quality=5), colors=256, skip_if_larger=True
    )
    assert (outcome.status, outcome.output.suffix) == ("ok", ".png")


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX file modes")
def test_passthrough_copy_keeps_file_mode():
    write_image(Path("a.jpg"), make_photo(), quality=5).chmod(0o600)
    (outcome,) = quantize_files("a.jpg", colors=256, skip_if_larger=True)
    assert (outcome.status, outcome.output.stat().st_mode & 0o777) == ("kept", 0o600)


def test_passthrough_does_not_overwrite_sibling_of_explicit_output():
    write_image(Path("in.jpg"), make_photo(), quality=5)
    options = {"colors": 256, "skip_if_larger": True, "force": True}
    for _ in range(2):
        assert quantize_files("in.jpg", "hero.png", **options)[0].output == Path("hero.jpg")
    Path("hero.jpg").write_text("existing")
    assert quantize_files("in.jpg", "hero.png", **options)[0].output == Path("hero.png")
    assert Path("hero.jpg").read_text() == "existing"


def test_file_with_other_suffix_is_reported_and_not_deleted(cli):
    write_image(Path("in/logo.jpg"), make_photo(), quality=100, subsampling=0)
    unrelated_bytes = write_image(Path("out/logo.jpg"), make_noise(9, 9)).read_bytes()
    for flags in ([], ["--exclude", "out/logo.jpg"]):
        cli("in", "-o", "out", "--skip-if-larger", "-f", *flags)
        assert sorted(os.listdir("out")) == ["logo.jpg", "logo.png"]
        assert Path("out/logo.jpg").read_bytes() == unrelated_bytes
    assert "logo.jpg also exists" in cli("in", "-o", "out", "--skip-if-larger", "-f").stderr


def test_excluded_file_is_never_overwritten():
    write_image(Path("in/a.jpg"), make_photo(), quality=5)
    expected = {
        name: write_image(Path(name), make_noise(9, 9)).read_bytes()
        for name in ("in/a.png", "out/a.jpg")
    }
    (outcome,) = quantize_files("in", "in", force=True, exclude="*.png")
    assert "matches `exclude`" in outcome.error
    options = {"colors": 256, "skip_if_larger": True, "force": True, "exclude": "out/a.jpg"}
    assert quantize_files("in/a.jpg", "out", **options)[0].output == Path("out/a.png")
    assert {name: Path(name).read_bytes() for name in expected} == expected


def test_passthrough_copy_does_not_take_orientation_from_xmp():
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    write_image(Path("a.jpg"), make_photo(), quality=5, xmp=xmp)
    (outcome,) = quantize_files("a.jpg", "out", colors=256, skip_if_larger=True)
    assert (outcome.status, dict(open_image(outcome.output).getexif())) == ("kept", {})


def set_future_mtime(path):
    os.utime(path, (time.time() + 60,) * 2)


def test_skip_existing_fails_if_newer_source_gives_different_output():
    source = write_image(Path("in/a.png"), make_photo())
    expected = quantize_files("in", "out")[0].output.read_bytes()
    set_future_mtime(source)
    assert quantize_files("in", "out", skip_existing=True)[0].status == "skipped"
    set_future_mtime(write_image(source, make_noise(9, 9)))
    assert "is out of date" in quantize_files("in", "out", skip_existing=True)[0].error
    assert Path("out/a.png").read_bytes() == expected


def test_skip_existing_fails_if_palette_file_has_changed():
    write_image(Path("a.png"), make_photo())
    Path("palette.hex").write_text("000000\nffffff\n")
    assert quantize_files("a.png", palette="palette.hex")[0].status == "ok"
    Path("palette.hex").write_text("000000\nff0000\n")
    set_future_mtime("palette.hex")
    assert quantize_files("a.png", palette="palette.hex", skip_existing=True)[0].status == "failed"


@pytest.mark.parametrize("flags", ["--extract -o p.gpl", "--compare 2,4 -o sheet.png"])
def test_skip_existing_fails_on_outdated_palette_or_sheet(cli, flags):
    source = write_image(Path("a.png"), make_photo())
    cli(source, *flags.split())
    cli(source, *flags.split(), "--skip-existing")
    set_future_mtime(source)
    assert "older than its input" in cli(source, *flags.split(), "--skip-existing", status=1).stderr


def test_skip_existing_fails_if_output_came_from_other_input_with_same_stem():
    write_image(Path("in/a.jpg"), make_photo())
    quantize_files("in", "out")
    write_image(Path("in/a.png"), make_noise(9, 9))
    jpeg_outcome, png_outcome = quantize_files("in", "out", skip_existing=True)
    assert (jpeg_outcome.status, png_outcome.status) == ("ok", "failed")
    assert "is out of date" in png_outcome.error
    quantize_files("in", "out", force=True)
    outcomes = quantize_files("in", "out", skip_existing=True)
    assert [outcome.status for outcome in outcomes] == ["skipped"] * 2
    os.remove("in/a.png")
    assert quantize_files("in", "out", skip_existing=True)[0].status == "failed"


@pytest.mark.parametrize("format", ["png", "webp"])
def test_skip_existing_fails_if_shared_palette_has_changed(format):
    write_image(Path("in/a.png"), make_photo())
    options = {"shared_palette": True, "skip_existing": True, "format": format}
    quantize_files("in", "out", **options)
    write_image(Path("in/b.png"), make_noise(99, 99))
    with pytest.raises(OutputError, match="another palette"):
        quantize_files("in", "out", **options)
    assert len(os.listdir("out")) == 1


def test_skip_existing_regenerates_report():
    for name in ("first", "second"):
        write_image(Path(f"in/{name}.png"), make_photo())
        outcomes = quantize_files("in", "out", skip_existing=True, report="page.html")
        assert outcomes[-1].status == "ok"
    assert "second.png" in Path("page.html").read_text("utf-8")
