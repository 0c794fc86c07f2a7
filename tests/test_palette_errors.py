"""Palette parsers raise InputError, and no other exception, for malformed input.

The parsers are called directly, so that no caller can translate their exceptions.
"""

import math
import random
import struct
from contextlib import suppress

import pytest

from quantize import InputError
from quantize.formats.palettes import adobe, charts, document, images, riff, text
from quantize.model.palette import Swatch

SWATCHES = [Swatch((255, 128, 0, 255), "Orange", 0.75), Swatch((10, 20, 30, 255), "", 0.25)]
MUTATION_COUNT = 300


def build_ase(model=b"RGB ", values=(1, 0.5, 0), name=b"\0A\0\0"):
    channels = struct.pack(f">{len(values)}fH", *values, 2)
    block = struct.pack(">H", len(name) // 2) + name + model + channels
    return b"ASEF" + struct.pack(">HHIHI", 1, 0, 1, 1, len(block)) + block


def build_aco(space_ids=(0, 1, 2, 7, 8), name=b"\0A\0\0"):
    colors = [struct.pack(">5H", space_id, 9000, 2000, 3000, 0) for space_id in space_ids]
    named_colors = [color + struct.pack(">I", len(name) // 2) + name for color in colors]
    color_count = struct.pack(">H", len(colors))
    return b"".join([b"\0\1", color_count, *colors, b"\0\2", color_count, *named_colors])


RIFF_PALETTE = b"RIFF\x22\0\0\0PAL note\1\0\0\0x\0data\x0c\0\0\0\0\3\2\0\1\2\3\0\4\5\6\0"
VALID_FILES = {
    "act": (adobe.read_act, adobe.write_act(SWATCHES)),
    "ase rgb": (adobe.read_ase, adobe.write_ase(SWATCHES)),
    "ase lab": (adobe.read_ase, build_ase(b"LAB ", (0.5, 20, -30))),
    "ase cmyk": (adobe.read_ase, build_ase(b"CMYK", (0, 1, 1, 0))),
    "aco": (adobe.read_aco, build_aco()),
    "riff": (riff.read_riff, RIFF_PALETTE),
    "gpl": (text.read_gpl, text.write_gpl(SWATCHES)),
    "hex": (text.read_hex, b"# note\nff8000 Orange ; note\n#0a141e, #ffffff\n"),
    "paint.net": (text.read_paint_net, b";paint.net Palette File\nFFff8000\n800a141e\n"),
    "pal": (text.read_pal, text.write_pal(SWATCHES)),
    "json": (document.read_json, document.write_json(SWATCHES)),
    "csv with header": (charts.read_csv, b'Name;R;G;B;Hex\n"A; b";255;128;0;ff8000\nC;1;2;3;\n'),
    "csv without header": (charts.read_csv, b"Title\nH01,White,229,236,241\nH02,Jet,0,4,0\n"),
    "png": (images.read_image, images.write_strip(SWATCHES)),
}


def mutate_bytes(data, generator):
    """Return `data` with one to three bytes replaced, inserted or deleted."""
    mutated = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        offset = generator.randrange(len(mutated))
        value = generator.choice(
            [0, 0x7F, 0xD8, 0xFF, generator.randrange(256), *generator.choices(data, k=2)]
        )
        replacement = generator.choice([[value], [value], [value, mutated[offset]], []])
        mutated[offset : offset + 1] = replacement
    return bytes(mutated)


@pytest.mark.parametrize(("parser", "data"), VALID_FILES.values(), ids=VALID_FILES)
def test_truncated_file_parses_or_raises_input_error(parser, data):
    assert parser(data)
    for length in range(len(data)):
        with suppress(InputError):
            parser(data[:length])


@pytest.mark.parametrize(("parser", "data"), VALID_FILES.values(), ids=VALID_FILES)
def test_corrupted_file_parses_or_raises_input_error(parser, data):
    generator = random.Random(0)
    for _ in range(MUTATION_COUNT):
        with suppress(InputError):
            parser(mutate_bytes(data, generator))


MALFORMED_FILES = [
    (adobe.read_ase, b"ASEF\0\1", "the header is missing or truncated"),
    (adobe.read_ase, build_ase()[:14], "block 1 is missing or truncated"),
    (adobe.read_ase, build_ase()[:-4], "color 1 is missing or truncated"),
    (adobe.read_ase, build_ase(model=b"XYZ "), "unknown color model 'XYZ '"),
    (adobe.read_ase, build_ase(values=(math.nan, 0, 0)), "must be finite"),
    (adobe.read_ase, build_ase(name=b"\xd8\0\0\0"), "not valid UTF-16"),
    (adobe.read_aco, build_aco()[:20], "color 2 is missing or truncated"),
    (adobe.read_aco, build_aco(space_ids=[3]), "color space 3"),
    (riff.read_riff, RIFF_PALETTE[:22], "the data chunk is missing"),
    (charts.read_csv, b"a\n" + b"x" * 200_000, "line 2: not valid CSV"),
    (document.read_json, b"[" * 100_000, "nested too deeply"),
    (document.read_json, b"[" + b"1" * 5000 + b"]", "too many digits"),
    (document.read_json, b'["1,2,\\u001c300"]', "color 1: '1,2"),
    (document.read_json, b'["' + b"rgba(" * 2000 + b",1)" * 2000 + b'"]', "is not a color"),
    (images.read_image, b"GIF89a", "the image header is damaged"),
]


@pytest.mark.parametrize(
    ("parser", "data", "expected_message"),
    MALFORMED_FILES,
    ids=[expected_message for _, _, expected_message in MALFORMED_FILES],
)
def test_error_message_identifies_cause(parser, data, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parser(data)
