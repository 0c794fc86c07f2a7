"""Benchmark inputs: a directory's images as untagged PNGs, and images generated from them."""

import shutil
from functools import cached_property

import numpy as np
from PIL import Image

CATEGORIES = ("photos", "smooth", "colorful", "screens", "icons")
TEN_MEGAPIXELS = (3840, 2560)
_SUFFIXES = (".png", ".jpg", ".jpeg")


class Corpus:
    """Images by category. Without a photos/ subdirectory, `directory` itself holds the photos."""

    def __init__(self, directory, temp_directory):
        self.directory = directory
        self.temp_directory = temp_directory

    def list_originals(self, category):
        directory = self.directory / category
        if category == "photos" and not directory.is_dir():
            directory = self.directory
        return sorted(path for path in directory.glob("*") if path.suffix.lower() in _SUFFIXES)

    def list_pngs(self, category):
        """Return PNG copies without profile or gamma, so every tool reads the same pixels."""
        return [self._write_untagged_png(path, category) for path in self.list_originals(category)]

    def list_videos(self):
        return sorted(self.directory.glob("clips/*.mp4"))

    @cached_property
    def large_jpegs(self):
        """The photos of 8 to 13 megapixels in large/, or else one mosaic of the small photos."""
        originals = self.list_originals("large")
        paths = [path for path in originals if 8e6 < np.prod(Image.open(path).size) < 13e6]
        if not paths:
            paths = [self.temp_directory / "tiled.jpg"]
            self.build_mosaic(TEN_MEGAPIXELS).save(paths[0], quality=90)
        return paths

    @cached_property
    def large_pngs(self):
        return [self._write_untagged_png(path, "large") for path in self.large_jpegs]

    @cached_property
    def site_images(self):
        """Unmodified copies of the screenshots, charts and icons, in one directory."""
        directory = self.temp_directory / "whole-site"
        directory.mkdir()
        for category in ("site", "screens", "charts", "icons"):
            for path in self.list_originals(category):
                shutil.copy(path, directory)
        return sorted(directory.iterdir())

    def build_mosaic(self, size):
        """Return an image of `size` tiled with the photos at 768x512."""
        paths = self.list_pngs("photos")
        tiles = [Image.open(path).convert("RGB").resize((768, 512)) for path in paths]
        mosaic = Image.new("RGB", size)
        offsets = [(x, y) for y in range(0, size[1], 512) for x in range(0, size[0], 768)]
        for index, offset in enumerate(offsets):
            mosaic.paste(tiles[index % len(tiles)], offset)
        return mosaic

    def _write_untagged_png(self, input_path, category):
        output_path = self.temp_directory / category / f"{input_path.stem}.png"
        if not output_path.exists():
            output_path.parent.mkdir(exist_ok=True)
            original = Image.open(input_path)
            image = original.convert("RGBA" if original.has_transparency_data else "RGB")
            image.info.clear()
            image.save(output_path)
        return output_path
