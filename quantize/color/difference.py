"""The CIEDE2000 color difference, by the formulas of Sharma, Wu and Dalal (2005)."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats


def compute_ciede2000(first: Floats, second: Floats) -> Floats:
    """Return the differences between (3, ...) CIELAB colors, which are broadcast."""
    mean_chroma = (np.hypot(*first[1:]) + np.hypot(*second[1:])) / 2
    a_scale = 1.5 - _compute_chroma_weight(mean_chroma) / 2
    # As complex numbers, a product gives the hue difference, and a sum of units the mean hue.
    vectors = [a_scale * color[1] + 1j * color[2] for color in (first, second)]
    first_chroma, second_chroma = np.abs(vectors)
    hue_difference = np.angle(vectors[1] * vectors[0].conj())
    hue = np.degrees(np.angle(vectors[0]) + hue_difference / 2) % 360
    chroma = (first_chroma + second_chroma) / 2

    hue_weight = 1 + sum(
        amplitude * np.cos(np.radians(multiple * hue + phase))
        for amplitude, multiple, phase in (
            (-0.17, 1, -30),
            (0.24, 2, 0),
            (0.32, 3, 6),
            (-0.2, 4, -63),
        )
    )
    offset_sq = ((first[0] + second[0]) / 2 - 50) ** 2
    lightness_term = (second[0] - first[0]) / (1 + 0.015 * offset_sq / np.sqrt(20 + offset_sq))
    chroma_term = (second_chroma - first_chroma) / (1 + 0.045 * chroma)
    hue_term = 2 * np.sqrt(first_chroma * second_chroma) * np.sin(hue_difference / 2)
    hue_term /= 1 + 0.015 * chroma * hue_weight
    rotation = np.radians(60) * np.exp(-(((hue - 275) / 25) ** 2))
    cross_term = 2 * _compute_chroma_weight(chroma) * np.sin(rotation) * chroma_term * hue_term
    differences: Floats = np.sqrt(lightness_term**2 + chroma_term**2 + hue_term**2 - cross_term)
    return differences


def _compute_chroma_weight(chroma: Floats) -> Floats:
    power = chroma.astype(np.float64) ** 7
    return np.sqrt(power / (power + 25.0**7))
