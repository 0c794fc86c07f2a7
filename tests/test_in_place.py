"""In-place conversion is idempotent and preserves extra images, text chunks and ownership."""

import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from images import (
    SAMPLES,
    encode_animation,
    make_few_color_image,
    make_icon,
    make_noise,
    make_photo,
    open_image,
    write_image,
)
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from quantize import quantize, quantize_files
from quantize.formats.atomic import get_file_stamp

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires POSIX hard links")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"quality": 60},
        {"colors": 64, "dither": True},
        {"colors": 2},
        {"max_size": 9000},
        {"palette": "pico8", "dither": True},
        {"palette": "websafe", "colors": 9},
        {"palette": "gray4", "recolor": "gameboy"},
        {"colors": 20, "keep": "lime", "bits": 565},
        {"colors": 64, "shared_palette": True, "dither": True},
        {"colors": 12, "min_region": 4},
        {"colors": 16, "resize": "50x", "fps": 7, "alpha_threshold": 99},
    ],
    ids=str,
)
def test_second_run_modifies_no_file(options):
    write_image(Path("a.png"), make_photo(80, 60))
    write_image(Path("b.webp"), make_photo(80, 60))
    write_image(Path("c.png"), make_icon())
    write_image(Path("d.bmp"), make_photo(80, 60)[..., 0])
    write_image(Path("e.tif"), make_photo(80, 60))
    shutil.copy(SAMPLES / "spinner.gif", "f.gif")
    write_image(Path("g.png"), make_few_color_image(9))
    stamps = [{path.name: get_file_stamp(path) for path in Path().iterdir()}]
    for _ in range(2):
        outcomes = quantize_files(".", in_place=True, **options)
        assert len(outcomes) == 7
        assert [outcome.error for outcome in outcomes if outcome.error] == []
        stamps.append({path.name: get_file_stamp(path) for path in Path().iterdir()})
    assert stamps[0] != stamps[1]
    assert stamps[1] == stamps[2]


@pytest.mark.parametrize(
    "options",
    [
        {"colors": 4, "subpalettes": 8},
        {"colors": 5, "subpalettes": 3, "tile": "16x4", "keep": "lime", "bits": 555},
        {"colors": 4, "subpalettes": 4, "shared_palette": True, "dither": True},
        {"colors": 12, "min_region": 4},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["photo.png", "photo.gif", "photo.bmp", "icon.png", "icon.tif"])
def test_layout_is_applied_to_indexed_file_once(name, options):
    image = make_icon() if name.startswith("icon") else make_photo(80, 60)
    quantize(image, 12, dither=True).save(name)
    outcomes = [quantize_files(name, in_place=True, **options)[0] for _ in range(2)]
    assert [outcome.status for outcome in outcomes] == ["ok", "kept"]


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
@pytest.mark.parametrize("shared_palette", [False, True])
def test_subpalettes_are_applied_once_in_stored_orientation(name, shared_palette):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(make_photo(77, 61)).save(name, exif=exif, lossless=True)
    options = {"colors": 4, "subpalettes": 4, "shared_palette": shared_palette}
    outcomes = [quantize_files(name, in_place=True, **options)[0] for _ in range(2)]
    assert [outcome.status for outcome in outcomes] == ["ok", "kept"]


@pytest.mark.parametrize("color_count", [12, 256])
def test_webp_is_not_fitted_again_if_the_search_misses_its_subpalettes(monkeypatch, color_count):
    monkeypatch.setattr("quantize.engine.tiles.fit.pack_tile_colors", lambda *arguments: None)
    quantize(make_icon(), color_count, dither=True).save("a.webp")
    options = {"colors": 5, "subpalettes": 4, "keep": "lime"}
    outcomes = [quantize_files("a.webp", in_place=True, **options)[0] for _ in range(2)]
    assert [outcome.status for outcome in outcomes] == ["ok", "kept"]


@pytest.mark.parametrize("options", [{}, {"subpalettes": 4}, {"min_region": 4}], ids=str)
def test_opaque_black_is_not_taken_for_the_transparent_entry(options):
    photo = make_photo(80, 60).copy()
    photo[:16] = 0
    quantize(photo, 4, keep="black", **options).save("a.png")
    quantize_files("a.png", in_place=True, colors=4, transparent_index=0, **options)
    assert not (np.asarray(Image.open("a.png")) % 4 == 0).any()


def test_bits_apply_to_unused_entries():
    image = Image.new("P", (16, 16))
    image.putpalette([0, 0, 0, 7, 99, 133, *[255] * 6])
    image.save("a.png")
    quantize_files("a.png", in_place=True, colors=2, subpalettes=2, bits=444)
    assert not any(level % 17 for level in Image.open("a.png").getpalette())


def test_concurrently_modified_file_is_not_replaced():
    paths = [write_image(Path(name), make_photo()) for name in ("a.png", "b.png")]
    outcomes = quantize_files(
        paths, in_place=True, colors=8, on_outcome=lambda _: write_image(paths[1], make_noise(9, 9))
    )
    assert outcomes[0].status == "ok"
    assert "changed by another program" in outcomes[1].error
    assert np.array_equal(open_image("b.png"), make_noise(9, 9))


def test_in_place_keeps_text_chunks_and_strips_exif():
    png_info, exif = PngInfo(), Image.Exif()
    png_info.add_text("mxfile", "<diagram/>", zip=True)
    png_info.add_itxt("plantuml", "@startuml")
    png_info.add_itxt("XML:com.adobe.xmp", "<secret/>")
    png_info.add_text("exif:GPSLatitude", "secret")
    exif[0x010F] = "secret"
    path = write_image(Path("a.png"), make_photo(), pnginfo=png_info, exif=exif)
    assert quantize_files(path, in_place=True, colors=8)[0].status == "ok"
    assert open_image(path).text == {"mxfile": "<diagram/>", "plantuml": "@startuml"}
    assert b"secret" not in path.read_bytes()
    assert open_image(quantize(path).to_bytes()).text == {}


def write_tiff_with_subifd(path):
    with tifffile.TiffWriter(path) as file:
        file.write(make_photo(), subifds=1)
        file.write(make_noise(20, 20))


SLICE_STACK = make_noise(32, 32, 5).transpose(2, 0, 1)
MULTI_IMAGE_WRITERS = {
    "volume.tif": lambda path: tifffile.imwrite(
        path, SLICE_STACK, volumetric=True, tile=(1, 16, 16)
    ),
    "truncated.tif": lambda path: tifffile.imwrite(path, SLICE_STACK, truncate=True),
    "sub.tif": write_tiff_with_subifd,
    "default.png": lambda path: path.write_bytes(
        encode_animation([make_photo(), make_noise(150, 100), make_photo()], default_image=True)
    ),
}


@pytest.mark.parametrize("name", MULTI_IMAGE_WRITERS)
def test_file_is_not_replaced_if_output_would_drop_images(name):
    MULTI_IMAGE_WRITERS[name](Path(name))
    original_bytes = Path(name).read_bytes()
    assert "would lose" in quantize_files(name, in_place=True, colors=4)[0].error
    assert quantize_files(".", in_place=True, colors=4)[0].status == "skipped"
    assert Path(name).read_bytes() == original_bytes


@pytest.mark.parametrize(("name", "dtype"), [("a.tif", "u2"), ("a.png", "u2"), ("a.tif", "f4")])
@pytest.mark.parametrize("options", [{}, {"quality": 50}, {"colors": 4}], ids=str)
def test_samples_over_8_bits_are_skipped(name, dtype, options):
    path = write_image(Path(name), (make_photo()[..., 0] % 2).astype(dtype))
    assert quantize_files(path, in_place=True, **options)[0].status == "skipped"


@posix_only
def test_file_with_hard_links_is_rejected():
    os.link(write_image(Path("a.png"), make_photo()), "twin")
    assert "hard links" in quantize_files("a.png", in_place=True, colors=4)[0].error


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="requires extended attributes")
def test_owner_extended_attributes_and_acl_are_preserved():
    path = write_image(Path("a.png"), make_photo())
    # Owner, one named user, group, mask and others, as (tag, permissions, id).
    acl_entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in acl_entries)
    attributes = {"user.note": b"value", "system.posix_acl_access": acl}
    try:
        for name, value in attributes.items():
            os.setxattr(path, name, value)
    except OSError:
        pytest.skip("the file system does not support extended attributes or ACLs")
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    original_stat = path.stat()
    assert quantize_files(path, in_place=True, colors=4)[0].status == "ok"
    assert {name: os.getxattr(path, name) for name in attributes} == attributes
    new_stat = path.stat()
    assert new_stat.st_mode == original_stat.st_mode
    assert (new_stat.st_uid, new_stat.st_gid) == (original_stat.st_uid, original_stat.st_gid)
