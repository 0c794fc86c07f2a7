"""Palettes from other programs: spreadsheets, raw tables, Krita and CSS."""

import zipfile
from pathlib import Path

import pytest

from quantize import InputError, Palette


def load_hex(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(Palette.load(name).hex)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Name,L*,a*,b*,R,G,B\nWhite,100,0,0,255,255,255\n", ["#ffffff"]),
        ("L,a,b,R,G,B\n100,0,0,255,255,255\n", ["#ffffff"]),
        ("Red Heart,Red,Green,Blue\n1,255,255,255\n", ["#ffffff"]),
        ("r,g,b,a\n255,0,0,128\n0,0,9,255\n", ["#ff000080", "#000009"]),
        ("sku,color\n100310,#ff0000\n100311,#00ff00\n", ["#ff0000", "#00ff00"]),
        ("r,g,b\n1.0,1.0,1.0\n0.5,0,0\n", ["#ffffff", "#800000"]),
    ],
)
def test_chart_columns_are_matched_by_whole_name(text, expected):
    assert load_hex("a.csv", text) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "h,s,l\n120,50,50\n0,100,50\n", "'h', 's', 'l'"),
        ("a.csv", "hex,HEX\nff0000,00ff00\n", "'hex' and 'HEX'"),
        ("a.csv", 'hex,name\nff0000,a\n00ff00,"b\n0000ff,c\n', "line 3"),
        ("a.hex", "ff0000\n00ff0\n0000ff\n", "line 2"),
        ("a.hex", "ff0000\n00ff00\n0000fg\n", "line 3"),
        ("a.pal", bytes(100), "multiple of 3"),
    ],
)
def test_ambiguous_or_mistyped_palette_names_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        load_hex(name, content)


@pytest.mark.parametrize("name", ["a.pal", "a.LMP"])
def test_raw_table_is_read(name):
    data = bytes(range(192))
    assert load_hex(name, data) == [f"#{data[i : i + 3].hex()}" for i in range(0, 192, 3)]


def test_vga_table_is_scaled_from_6_bits():
    assert load_hex("a.pal", bytes([63, 32, 0]) + bytes(765))[0] == "#ff8200"


def test_krita_palette_is_read_in_grid_order():
    entry = '<ColorSetEntry name="{}">{}<Position row="0" column="{}"/></ColorSetEntry>'
    linear = '<RGB r="0.2158" g="0" b="1" space="sRGB-elle-V2-g10.icc"/>'
    with zipfile.ZipFile("a.kpl", "w") as archive:
        archive.writestr("mimetype", "application/x-krita-palette")
        archive.writestr(
            "colorset.xml",
            '<ColorSet version="2.0">'
            + entry.format("Violet", linear, 1)
            + entry.format("Red", '<sRGB r="1" g="0" b="0"/>', 0)
            + "<Group>"
            + entry.format("White", '<Lab L="100" a="0" b="0"/>', 0)
            + "</Group></ColorSet>",
        )
    palette = Palette.load("a.kpl")
    assert list(palette.hex) == ["#ff0000", "#8000ff", "#ffffff"]
    assert list(palette.names) == ["Red", "Violet", "White"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rgb(255 128 0)", "#ff8000"),
        ("RGB(100% 0% 0% / 50%)", "#ff000080"),
        ("rgba(255, 0, 0, 0.5)", "#ff000080"),
        ("hsl(120deg 100% 25%)", "#008000"),
        ("hsl(-120 100% 50%)", "#0000ff"),
    ],
)
def test_css_color_functions_are_parsed(text, expected):
    assert Palette([text]).hex[0] == expected
    assert Palette.load(f"{text},red").hex == [expected, "#ff0000"]
