"""Quality metrics of output files. The tests compare our SSIMULACRA2 with upstream's scores."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.filters import gaussian

from benchmarks.tools import run_command
from quantize.color.pixels import pack_pixels
from quantize.engine.metrics.ssimulacra2 import compute_ssimulacra2


def compute_score(original, distorted):
    """Return SSIMULACRA2; with alpha, the minimum over a dark and a light background."""
    original_pixels = pack_pixels(np.asarray(_load_rgba(original)))
    distorted_pixels = pack_pixels(np.asarray(_load_rgba(distorted)))
    return compute_ssimulacra2(original_pixels, distorted_pixels)


def compute_ciede2000(original, distorted):
    """Return the mean CIEDE2000 over every third row and column."""
    original_lab = rgb2lab(np.asarray(_flatten_on_gray(original))[::3, ::3])
    distorted_lab = rgb2lab(np.asarray(_flatten_on_gray(distorted))[::3, ::3])
    return deltaE_ciede2000(original_lab, distorted_lab).mean()


def compute_mixed_color_error(original, distorted):
    """Return the mean CIEDE2000 of two RGB arrays after a blur: dithering seen from a distance."""
    blurred = (
        gaussian(np.asarray(rgb), 3, channel_axis=2)[::3, ::3] for rgb in (original, distorted)
    )
    return deltaE_ciede2000(*map(rgb2lab, blurred)).mean()


def compute_butteraugli(original, distorted):
    """Return the 3-norm of the Butteraugli distance."""
    with tempfile.TemporaryDirectory() as directory:
        original_path = Path(directory, "original.ppm")
        distorted_path = Path(directory, "distorted.ppm")
        _flatten_on_gray(original).save(original_path)
        _flatten_on_gray(distorted).save(distorted_path)
        stdout = run_command(["butteraugli_main", original_path, distorted_path, "--pnorm", 3])
    return float(stdout.split()[-1])


def compute_error_ratio(error, peer_error):
    """Return error / peer_error, or 1 if both are 0."""
    return (error + 1e-9) / (peer_error + 1e-9)


def _load_rgba(source):
    image = source if isinstance(source, Image.Image) else Image.open(source)
    return image.convert("RGBA")


def _flatten_on_gray(source):
    image = _load_rgba(source)
    background = Image.new("RGBA", image.size, (128, 128, 128))
    return Image.alpha_composite(background, image).convert("RGB")
