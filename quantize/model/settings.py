"""The user's options, resolved once into what each stage needs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Uint8Array
from quantize.color.pixels import (
    MAX_COLORS,
    OPAQUE,
    RGB_BITS,
    Pixels,
    clear_hidden_colors,
    get_channels,
    pack_pixels,
    snap_to_grid,
)
from quantize.color.spaces import SPACES
from quantize.model.effort import EFFORTS, MAX_COMPRESSION_LEVEL, Effort
from quantize.model.options import Options
from quantize.model.palette import PANEL_CODES, ColorTable, Swatch, Tiling, stack_rgba
from quantize.model.raster import Raster


class InputSettings(NamedTuple):
    max_pixels: int
    frame: int | None
    fps: float | None
    play_count: int | None
    resize: tuple[int, int] | None
    background: int | None
    alpha_threshold: int | None
    trim: tuple[float, float] | None
    fit: str
    resample: str
    rotate: int
    weights: NDArray[Any] | None
    padding_color: int
    """For an opaque image with no `background`."""
    has_max_size: bool
    is_resize_auto: bool
    carries_color_tags: bool
    """Whether gAMA and cHRM may stay unapplied, because no option names an sRGB color."""

    def is_size_searched(self, raster: Raster) -> bool:
        """Return True if `max_size` chooses the dimensions and the frame rate of `raster`."""
        return self.is_resize_auto or (self.has_max_size and raster.source.is_video)


class PaletteSettings(NamedTuple):
    max_color_count: int
    video_color_count: int
    """Replaces `max_color_count` for a video."""
    baseline_color_count: int
    """What `max_color_count` would be with no target."""
    fixed_table: ColorTable | None
    """The `palette` option. The fields below are for fitting, or for picking from this table."""
    locked_colors: Pixels
    """The `keep` option."""
    locked_rgba: Uint8Array
    """`locked_colors` as (n, 4) rows, in which a transparent color key still has its RGB."""
    bits: str | None
    tiling: Tiling | None
    """If set, `max_color_count` is the length of each sub-palette."""
    space: str
    sample: int | str | None
    init: str
    restart_count: int
    seed: int
    effort: Effort

    @property
    def required_colors(self) -> Pixels:
        """The colors that the user supplied, as the file would hold them."""
        if self.fixed_table is None:
            return self.locked_colors
        return pack_pixels(self.fixed_table.output_rgba)

    @property
    def uses_whole_fixed_table(self) -> bool:
        """Whether every entry of `fixed_table` is used, whatever the image is."""
        if self.fixed_table is None:
            return False
        # A transparent entry may be added. At 256 that is an error, and no color is dropped.
        count = len(self.fixed_table.colors)
        return count < self.max_color_count or count == self.max_color_count == MAX_COLORS

    def get_max_color_count(self, is_video: bool) -> int:
        return self.video_color_count if is_video else self.max_color_count

    def allows_colors(self, colors: Pixels) -> bool:
        """Return True if `colors` are few enough, and all on the grid of `bits`."""
        is_on_grid = np.array_equal(snap_to_grid(colors, self.bits), colors)
        return 0 < len(colors) <= self.max_color_count and is_on_grid


class DitherSettings(NamedTuple):
    """With None, the policy chooses."""

    is_enabled: bool | None
    method: str | None
    strength: float
    mixing_space: str | None

    @property
    def has_explicit_options(self) -> bool:
        """Whether the user has said how to dither, and not only whether to."""
        return bool(self.method or self.mixing_space or self.strength != 1)


class Target(NamedTuple):
    quality: float | None
    max_size: int | None


class Settings(NamedTuple):
    input: InputSettings
    palette: PaletteSettings
    dither: DitherSettings
    target: Target | None
    format: str | None
    compression_level: int
    min_region_size: int
    scale: int

    @property
    def constrains_layout(self) -> bool:
        """Whether the result is more than a color for each input pixel."""
        return bool(self.palette.tiling) or self.min_region_size > 1 or self.scale > 1

    def flatten_for_display(self) -> "Settings":
        """Return settings with a background, if the user's palette has no code for transparency."""
        table, background = self.palette.fixed_table, self.input.background
        if table is None or table.device_rgba is None or not table.device_rgba[:, 3].all():
            return self
        background = background or self.input.padding_color
        return self._replace(input=self.input._replace(background=background))


def resolve_settings(options: Options) -> Settings:
    effort = EFFORTS[options.effort]
    names_colors = bool(options.palette or options.background or options.bits or len(options.keep))
    fixed_table = None if options.palette is None else _build_fixed_table(options, options.palette)
    return Settings(
        InputSettings(
            max_pixels=options.max_pixels,
            frame=options.frame,
            fps=options.fps,
            play_count=options.loop,
            resize=None if options.resize == "auto" else options.resize,
            trim=options.trim,
            fit=options.fit,
            resample=options.resample,
            rotate=options.rotate,
            weights=options.weights,
            padding_color=_find_lightest_color(fixed_table),
            has_max_size=options.max_size is not None,
            is_resize_auto=options.resize == "auto",
            background=options.background,
            alpha_threshold=options.alpha_threshold,
            carries_color_tags=not names_colors,
        ),
        PaletteSettings(
            max_color_count=options.max_color_count,
            video_color_count=(
                options.max_color_count if options.subpalettes else options.colors or MAX_COLORS
            ),
            baseline_color_count=options.baseline_color_count,
            fixed_table=fixed_table,
            locked_colors=clear_hidden_colors(options.keep.copy()),
            locked_rgba=get_channels(options.keep),
            bits=options.bits,
            tiling=Tiling(options.subpalettes, *options.tile) if options.subpalettes else None,
            space=options.space,
            sample=options.sample,
            init=options.init,
            restart_count=options.restarts or effort.restart_count,
            seed=options.seed,
            effort=effort,
        ),
        DitherSettings(
            is_enabled=options.dither,
            method=options.dither_method,
            strength=1 if options.dither_strength is None else options.dither_strength,
            mixing_space=options.dither_mix,
        ),
        Target(options.quality, options.max_size) if options.has_target else None,
        options.format,
        # A target is about file size, so its compression is one level above the effort's.
        min(effort.compression_level + options.has_target, MAX_COMPRESSION_LEVEL),
        options.min_region,
        options.scale,
    )


def _build_fixed_table(options: Options, palette: list[Swatch]) -> ColorTable:
    output = options.recolor or palette
    names = [shown.name or matched.name for shown, matched in zip(output, palette, strict=True)]
    matched_rgba, output_rgba = stack_rgba(palette), stack_rgba(output)
    if (transparent_index := options.transparent_index) is not None:
        matched_rgba[transparent_index, 3] = output_rgba[transparent_index, 3] = 0
    codes = PANEL_CODES.get(" ".join(swatch.hex for swatch in output), tuple(range(len(output))))
    device_rgba = np.full((max(codes) + 1, 4), (0, 0, 0, 255), np.uint8)
    device_rgba[list(codes)] = output_rgba
    is_first_also_opaque = (
        palette[0].is_also_opaque and not options.recolor and transparent_index is None
    )
    device_rgba[0, 3] |= 255 * is_first_also_opaque
    return ColorTable(
        pack_pixels(matched_rgba),
        output_rgba,
        names,
        fixed_count=len(names),
        is_fitted=False,
        is_first_also_opaque=is_first_also_opaque,
        codes=codes,
        device_rgba=device_rgba,
    )


def _find_lightest_color(table: ColorTable | None) -> int:
    """Return the lightest opaque entry of `table`, or white if there is none."""
    if table is None or not len(opaque := table.colors[table.colors >= OPAQUE]):
        return OPAQUE | RGB_BITS
    return int(opaque[SPACES["perceptual"].to_points(opaque)[0].argmax()])
