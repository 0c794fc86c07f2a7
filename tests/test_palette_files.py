import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from images import make_few_color_image, make_noise, make_photo, make_solid_image, write_image

from quantize import InputError, OutputError, Palette, extract_palette, quantize

NAMED_PALETTE = Palette(
    ["#ff8000", "#000000", "#0a141e", "#000000"], ["Warm one", "Écru 黒", "", "#2 black"]
)
TWO_COLOR_PALETTE = Palette([(255, 128, 0), (10, 20, 30)], ["Hot", ""])
CANONICAL_TEXTS = {
    ".gpl": "GIMP Palette\nName: x\nColumns: 4\n#\n255 128   0\tHot\n 10  20  30\n",
    ".hex": "ff8000\n0a141e\n",
    ".pal": "JASC-PAL\n0100\n2\n255 128 0\n10 20 30\n",
    ".json": '{"version": 1,\n"colors": [{"hex": "#ff8000"},\n"#0a141e"]}\n',
}


def parse_palette(suffix, content):
    path = Path(f"p{suffix}")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Palette.load(path)


def serialize_palette(suffix, palette=TWO_COLOR_PALETTE):
    palette.save(f"p{suffix}")
    return Path(f"p{suffix}").read_bytes()


@pytest.mark.parametrize(
    "suffix", [".gpl", ".hex", ".pal", ".act", ".ase", ".json", ".png", ".GPL"]
)
def test_palette_round_trips_through_each_format(suffix):
    reloaded = parse_palette(suffix, serialize_palette(suffix, NAMED_PALETTE))
    assert reloaded == NAMED_PALETTE
    if suffix.lower() in (".gpl", ".ase", ".json"):
        assert reloaded.names == NAMED_PALETTE.names
    else:
        assert reloaded.names != NAMED_PALETTE.names
    for color_count in (1, 256):
        palette = Palette(make_noise(color_count, 1)[0])
        assert parse_palette(suffix, serialize_palette(suffix, palette)) == palette


def test_alpha_round_trips_or_raises_output_error():
    palette = Palette(["#ff000080", "#00000000", "blue"])
    for suffix in (".gpl", ".hex", ".json", ".png"):
        assert parse_palette(suffix, serialize_palette(suffix, palette)) == palette
    assert parse_palette(".act", serialize_palette(".act", palette[1:])) == palette[1:]
    for suffix in (".pal", ".ase", ".act"):
        with pytest.raises(OutputError, match=r"\.json"):
            serialize_palette(suffix, palette)


def test_written_bytes_match_format_specifications():
    assert serialize_palette(".hex") == b"ff8000\n0a141e\n"
    assert serialize_palette(".pal") == b"JASC-PAL\r\n0100\r\n2\r\n255 128 0\r\n10 20 30\r\n"
    assert serialize_palette(".gpl").startswith(b"GIMP Palette\nName: ")
    assert serialize_palette(".gpl").endswith(b"\n255 128   0\tHot\n 10  20  30\tUntitled\n")
    assert (
        serialize_palette(".act") == b"\xff\x80\0\x0a\x14\x1e".ljust(768, b"\0") + b"\0\2\xff\xff"
    )
    assert serialize_palette(".ase", TWO_COLOR_PALETTE[:1]) == (
        b"ASEF\0\1\0\0\0\0\0\1\0\1\0\0\0\x1c\0\4\0H\0o\0t\0\0RGB "
        + struct.pack(">3fH", 1, 128 / 255, 0, 2)
    )
    assert serialize_palette(".css") == b":root {\n  --hot: #ff8000;\n  --color-2: #0a141e;\n}\n"


def test_json_version_1_round_trips_and_version_2_is_rejected():
    document = {"version": 1, "colors": [{"hex": "#ff8000", "name": "Hot", "share": 1.0}]}
    palette = parse_palette(".json", json.dumps(document))
    assert (palette.hex, palette.names, palette.shares.tolist()) == (["#ff8000"], ["Hot"], [1])
    assert json.loads(serialize_palette(".json", palette)) == document
    with pytest.raises(InputError, match="version 2"):
        parse_palette(".json", '{"version": 2, "colors": []}')


def test_ase_reader_supports_groups_gray_cmyk_and_lab():
    def build_block(block_type, body=b""):
        return struct.pack(">HI", block_type, len(body)) + body

    def build_color_block(model, *values):
        return build_block(1, b"\0\2\0x\0\0" + model + struct.pack(f">{len(values)}fH", *values, 0))

    color_blocks = (
        build_color_block(b"Gray", 0.2)
        + build_color_block(b"CMYK", 0, 1, 1, 0)
        + build_color_block(b"LAB ", 1, 0, 0)
    )
    data = (
        b"ASEF\0\1\0\0\0\0\0\5"
        + build_block(0xC001, b"\0\1\0\0")
        + color_blocks
        + build_block(0xC002)
    )
    assert parse_palette(".ase", data).hex == ["#333333", "#ff0000", "#ffffff"]


@pytest.mark.parametrize("suffix", CANONICAL_TEXTS)
@pytest.mark.parametrize(
    "transform_text",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", " \n\t\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace("ff8000", "FF8000"),
        lambda text: re.sub(r"(?<=\d) +", "\t", text),
    ],
)
def test_text_formats_accept_bom_line_ending_and_whitespace_variants(suffix, transform_text):
    assert parse_palette(suffix, transform_text(CANONICAL_TEXTS[suffix])) == TWO_COLOR_PALETTE


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".hex", "# my colors\n#FF8000 ; hot\n// more\n#0a141e\n"),
        (".hex", "#ff8000, #0a141e"),
        (".gpl", "gimp palette\n# note\n255 128 0 Hot\n# note\n10 20 30"),
        (".pal", "jasc-pal\n0100\n2\n# note\n255 128 0\n10 20 30 ; note"),
    ],
)
def test_text_formats_ignore_comments_and_letter_case(suffix, text):
    assert parse_palette(suffix, text) == TWO_COLOR_PALETTE


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".hex", "ff8000\n\nff80z0\n", "line 3"),
        (".hex", "ff8000\n#ff800\n", "line 2"),
        (".gpl", "GIMP Palette\n1 2 3\n1 2 300\n", "line 3"),
        (".gpl", "GIMP Palette\n1 2\n", "line 2"),
        (".gpl", "1 2 3\n", "line 1"),
        (".gpl", b"GIMP Palette\n1 2 3 caf\xe9\n", "line 2: not UTF-8"),
        (".pal", "JASC-PAL\n0100\n3\n1 2 3\n", "line 3"),
        (".json", '{\n"colors": [,]}', "line 2"),
        (".json", '["#fff", 7]', "color 2"),
        (".hex", "", "empty"),
        (".act", "short", "768"),
        (".ase", b"ASEF\0\1\0\0\0\0\0\5", "truncated"),
        (".xyz", "", "read from"),
    ],
)
def test_malformed_file_error_names_location_or_cause(suffix, content, message):
    with pytest.raises(InputError, match=rf"^p\{suffix}: .*{message}"):
        parse_palette(suffix, content)


def test_color_names_are_escaped_in_css_gpl_html_and_str():
    palette = Palette(["red", "blue"], ["};*{x:url(y)}/*</style><b>\x1b[2J\n1 2 3", "<b>"])
    assert re.fullmatch(
        rb":root \{\n(  --[\w-]+: #\w{6};\n){2}\}\n", serialize_palette(".css", palette)
    )
    assert parse_palette(".gpl", serialize_palette(".gpl", palette)) == palette
    assert "<b>" not in palette._repr_html_()
    assert "\x1b" not in str(palette)


def test_palette_loads_from_indexed_or_few_color_image():
    result = quantize(make_photo(), palette=NAMED_PALETTE)
    result.save("indexed.png")
    assert Palette.load("indexed.png") == NAMED_PALETTE
    assert len(Palette.load(write_image(Path("few.png"), make_few_color_image(9)))) == 9
    with pytest.raises(InputError, match="extract"):
        Palette.load(write_image(Path("photo.png"), make_photo()))


def test_palette_supports_sequence_protocol_and_string_forms():
    assert list(TWO_COLOR_PALETTE) == [(255, 128, 0), (10, 20, 30)]
    assert TWO_COLOR_PALETTE[-1] == (10, 20, 30)
    assert TWO_COLOR_PALETTE.index((10, 20, 30)) == 1
    assert TWO_COLOR_PALETTE[:1].names == ["Hot"]
    assert (255, 128, 0) in TWO_COLOR_PALETTE
    assert repr(TWO_COLOR_PALETTE) == "Palette(['#ff8000', '#0a141e'])"
    assert str(TWO_COLOR_PALETTE) == "#ff8000  Hot\n#0a141e"
    assert "background:#ff8000" in TWO_COLOR_PALETTE._repr_html_()


def test_cli_extract_matches_extract_palette(cli):
    write_image(Path("a.png"), make_photo())
    cli("a.png", "--extract", "-c", 5, "-o", "a.ase")
    assert Palette.load("a.ase") == extract_palette("a.png", 5)
    assert "already exists" in cli("a.png", "--extract", "-o", "a.ase", status=1).stderr
    stdout = cli("a.png", "--extract", "-c", 5, "--json").stdout
    assert parse_palette(".json", stdout) == Palette.load("a.ase")


BEAD_HEX_AND_NAMES = (["#e5ecf1", "#000400"], ["H01 White", "H02 Jet, dark"])


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.txt", b"FFe5ecf1\r\n80000400\r\n", (["#e5ecf1", "#00040080"], ["", ""])),
        ("a.hex", b";paint.net Palette File\nFFe5ecf1\n", (["#e5ecf1"], [""])),
        ("a.pal", b"RIFF\x14\0\0\0PAL data\x08\0\0\0\0\3\1\0\1\2\3\0", (["#010203"], [""])),
        ("a.PspPalette", b"JASC-PAL\n0100\n1\n1 2 3\n", (["#010203"], [""])),
        (
            "a.aco",
            b"\0\1\0\1\0\0UU33\0\0\0\0\0\2\0\1\0\0UU33\0\0\0\0\0\0\0\2\0A\0\0",
            (["#553300"], ["A"]),
        ),
        ("a.csv", b"e5ecf1,000400", (BEAD_HEX_AND_NAMES[0], ["", ""])),
        ("a.csv", b'H01,White,229,236,241,x\nH02,"Jet, dark",0,4,0,x\n', BEAD_HEX_AND_NAMES),
        (
            "a.csv",
            b"\xef\xbb\xbfBeads\r\n\r\nCode;Name;R;G;B;Hex\r\n"
            b"H01;White;229;236;241;E5ECF1\r\n;;;;;\r\nH02;Jet, dark;0;4;0;400",
            BEAD_HEX_AND_NAMES,
        ),
        ("a.csv", b"HEX\tname\n#E5ECF1\tH01 White\n000400\tH02 Jet, dark\n", BEAD_HEX_AND_NAMES),
    ],
    ids=range(9),
)
def test_third_party_palette_formats_load(name, data, expected):
    Path(name).write_bytes(data)
    assert (Palette.load(name).hex, Palette.load(name).names) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("1,2,3,4\n5,6,7,8", "which columns"), ("name,hex\na,#fff\nb,400", "line 3")],
)
def test_ambiguous_csv_error_names_cause(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        Palette.load("a.csv")


def test_act_transparent_black_entry_also_maps_opaque_black():
    Path("a.act").write_bytes(bytes([0] * 3 + [255] * 3 + [40] * 3).ljust(768, b"\0") + b"\0\3\0\0")
    assert Palette.load("a.act").hex == ["#00000000", "#ffffff", "#282828"]
    result = quantize(make_solid_image((0, 0, 0)), palette="a.act")
    assert result.palette.hex == ["#000000", "#ffffff", "#282828"]
    pixels = np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)
    assert np.array_equal(quantize(pixels, palette="a.act").to_array(), pixels)
