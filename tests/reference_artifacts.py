"""Reference measures of local artifacts, unoptimized: every window of every pixel, in float64."""

import numpy as np
from images import to_rgba
from numpy.lib.stride_tricks import sliding_window_view

from quantize.color.difference import compute_ciede2000
from quantize.color.spaces import decode_srgb, to_cielab


def measure_reference_artifacts(original, result):
    """Return (solid_error, edge_error, banding_step)."""
    original, result = composite_over_white(original), composite_over_white(result)
    is_solid = mark_solid_rows(original) | mark_solid_rows(original.swapaxes(0, 1)).T
    return (
        measure_solid_error(original[is_solid], result[is_solid]),
        measure_edge_error(original, result, is_solid),
        measure_banding_step(original, result),
    )


def measure_excess(original, result, quality):
    """Return the ratio of each measure to its limit at `quality`."""
    limits = np.array([4, 10, 3]) * ((100 - quality) / 20) ** 0.5
    return np.array(measure_reference_artifacts(original, result)) / limits


def composite_over_white(image):
    rgba = to_rgba(image).astype(float)
    opacity = rgba[..., 3:] / 255
    return np.rint(rgba[..., :3] * opacity + 255 * (1 - opacity))


def get_windows(image, radius):
    """Return (h, w, ..., side, side) windows, with the border repeated."""
    padding = [(radius, radius)] * 2 + [(0, 0)] * (image.ndim - 2)
    return sliding_window_view(np.pad(image, padding, "edge"), (2 * radius + 1,) * 2, (0, 1))


def compute_window_range(image, radius):
    return np.ptp(get_windows(image, radius), axis=(-2, -1)).max(axis=-1)


def mark_solid_rows(image):
    is_in_run = np.zeros(image.shape[:2], bool)
    for x in range(image.shape[1] - 7):
        is_in_run[(image[:, x : x + 8] == image[:, x, None]).all(axis=(1, 2)), x : x + 8] = True
    above, _, below = np.moveaxis(get_windows(image, 1)[..., 1], -1, 0)
    return is_in_run & (((image - above) * (below - image)).sum(axis=-1) <= 0)


def measure_solid_error(original_colors, result_colors):
    colors, labels, counts = np.unique(
        original_colors, axis=0, return_inverse=True, return_counts=True
    )
    errors = [0]
    for label in np.flatnonzero(counts >= 24):
        pair = colors[label], result_colors[labels.ravel() == label].mean(axis=0)
        labs = (to_cielab(decode_srgb(color[:, None] / 255)) for color in pair)
        errors.append(compute_ciede2000(*labs)[0])
    return max(errors)


def measure_edge_error(original, result, is_solid):
    differs = (get_windows(original, 1) != original[..., None, None]).any(axis=2)
    is_edge = differs[..., 1, 0] & differs[..., 1, 2] | differs[..., 0, 1] & differs[..., 2, 1]
    is_edge &= (compute_window_range(original, 1) >= 48) & get_windows(is_solid, 2).any(axis=(2, 3))
    return np.sqrt(np.mean((result - original)[is_edge] ** 2)) if is_edge.sum() >= 24 else 0


def measure_banding_step(original, result):
    windows = get_windows((result - original).mean(axis=-1), 4)
    across = windows[..., 2:6, 4:8].mean(axis=(2, 3)) - windows[..., 2:6, :4].mean(axis=(2, 3))
    down = windows[..., 4:8, 2:6].mean(axis=(2, 3)) - windows[..., :4, 2:6].mean(axis=(2, 3))
    is_smooth = compute_window_range(original, 4) <= 6
    steps = np.maximum(abs(across), abs(down))[4:-4, 4:-4][is_smooth[4:-4, 4:-4]]
    return np.sort(steps)[-200] if len(steps) >= 200 else 0
