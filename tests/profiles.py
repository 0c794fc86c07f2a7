"""ICC profiles, built from published primaries and transfer curves."""

import struct

_D50_WHITE_POINT = (0.9642, 1.0, 0.8249)
_SRGB_CURVE_PARAMETERS = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)


def _encode_s15_fixed16(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def _encode_xyz_tag(values):
    return b"XYZ \0\0\0\0" + _encode_s15_fixed16(*values)


def _build_profile(color_space, tags):
    tags = {b"wtpt": _encode_xyz_tag(_D50_WHITE_POINT), **tags}
    tag_table, tag_data = struct.pack(">I", len(tags)), b""
    for signature, data in tags.items():
        offset = 132 + 12 * len(tags) + len(tag_data)
        tag_table += struct.pack(">4sII", signature, offset, len(data))
        tag_data += data
    size = 128 + len(tag_table) + len(tag_data)
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", size, 4 << 24, b"mntr", color_space, b"XYZ ", b"acsp"
    )
    header += _encode_s15_fixed16(*_D50_WHITE_POINT)
    return header.ljust(128, b"\0") + tag_table + tag_data


DISPLAY_P3 = _build_profile(
    b"RGB ",
    {
        b"rXYZ": _encode_xyz_tag((0.51512, 0.24120, -0.00105)),
        b"gXYZ": _encode_xyz_tag((0.29198, 0.69225, 0.04189)),
        b"bXYZ": _encode_xyz_tag((0.15710, 0.06657, 0.78407)),
        **dict.fromkeys(
            (b"rTRC", b"gTRC", b"bTRC"),
            b"para\0\0\0\0\0\3\0\0" + _encode_s15_fixed16(*_SRGB_CURVE_PARAMETERS),
        ),
    },
)
LINEAR_GRAY = _build_profile(b"GRAY", {b"kTRC": b"para\0\0\0\0\0\0\0\0" + _encode_s15_fixed16(1)})
