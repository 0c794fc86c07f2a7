"""python -m benchmarks DIRECTORY [SECTION...] prints the tables of docs/benchmark.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    clips,
    features,
    gifski,
    inits,
    library,
    palettes,
    quality,
    scaling,
    speed,
    targets,
    tiles,
)
from benchmarks.corpus import Corpus

SECTIONS = {
    "speed": speed.generate_tables,
    "library": library.generate_tables,
    "quality": quality.generate_tables,
    "targets": targets.generate_tables,
    "palettes": palettes.generate_tables,
    "tiles": tiles.generate_tables,
    "gifski": gifski.generate_tables,
    "clips": clips.generate_tables,
    "features": features.generate_tables,
    "scaling": scaling.generate_tables,
    "inits": inits.generate_tables,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("directory", type=Path, help="images, or a subdirectory per category")
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
    arguments = parser.parse_args()
    if unknown_sections := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {min(unknown_sections)}")
    with tempfile.TemporaryDirectory() as temp_directory:
        corpus = Corpus(arguments.directory, Path(temp_directory))
        for section in arguments.sections or SECTIONS:
            for table in SECTIONS[section](corpus):
                print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
