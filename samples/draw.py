"""Draw the sample artwork. Run this script from the project root."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SAMPLES_DIRECTORY = Path(__file__).parent
NAVY = "#1d3557"
CORAL = "#e4572e"
GOLD = "#f3b61f"
TEAL = "#2a9d8f"
SUPERSAMPLING_FACTOR = 4
SPINNER_FRAME_COUNT = 12


def draw_logo():
    image = Image.new("RGB", (1280, 640), "white")
    draw = ImageDraw.Draw(image)
    for color_index, color in enumerate((CORAL, GOLD, TEAL)):
        draw.pieslice((100, 120, 500, 520), 120 * color_index - 90, 120 * color_index + 30, color)
    draw.circle((300, 320), 90, "white")
    draw.text((570, 320), "Orbit", NAVY, ImageFont.load_default(250), "lm", stroke_width=5)
    return image.reduce(SUPERSAMPLING_FACTOR)


def draw_icon():
    size = 768
    y, x = np.indices((size, size)) / size
    brightness = np.clip(1 - np.hypot(x - 0.38, y - 0.3) / 0.62, 0, 1)[..., None]
    colors = (20, 40, 130) + brightness * (20, 150, 110) + brightness**6 * (215, 65, 15)
    ball = Image.fromarray(colors.astype(np.uint8)).convert("RGBA")
    ImageDraw.Draw(ball).regular_polygon((400, 350, 150), 3, 30, GOLD)
    mask = Image.new("L", ball.size)
    ImageDraw.Draw(mask).circle((384, 350), 300, 255)
    ball.putalpha(mask)
    shadow = Image.new("RGBA", ball.size)
    ImageDraw.Draw(shadow).ellipse((130, 560, 640, 700), (0, 0, 0, 150))
    shadow = shadow.filter(ImageFilter.GaussianBlur(24))
    return Image.alpha_composite(shadow, ball).reduce(SUPERSAMPLING_FACTOR)


def draw_sprites():
    for name, color in (("ruby", CORAL), ("topaz", GOLD), ("jade", TEAL)):
        image = Image.new("RGBA", (128, 128))
        draw = ImageDraw.Draw(image)
        draw.polygon([(32, 20), (96, 20), (120, 52), (64, 116), (8, 52)], color, NAVY, 5)
        draw.polygon([(38, 28), (62, 28), (44, 52), (20, 52)], "white")
        draw.line([(8, 52), (120, 52)], NAVY, 3)
        yield name, image.reduce(SUPERSAMPLING_FACTOR)


def draw_spinner_frames():
    for frame_index in range(SPINNER_FRAME_COUNT):
        image = Image.new("RGB", (384, 384), NAVY)
        for color_index, color in enumerate((CORAL, GOLD, TEAL)):
            angle = 2 * math.pi * (frame_index / SPINNER_FRAME_COUNT + color_index / 3)
            center = (192 + 110 * math.cos(angle), 192 + 110 * math.sin(angle))
            ImageDraw.Draw(image).circle(center, 48, color)
        yield image.reduce(SUPERSAMPLING_FACTOR)


if __name__ == "__main__":
    draw_logo().save(SAMPLES_DIRECTORY / "logo.png")
    draw_icon().save(SAMPLES_DIRECTORY / "icon.png")
    (SAMPLES_DIRECTORY / "sprites").mkdir(exist_ok=True)
    for name, sprite in draw_sprites():
        sprite.save(SAMPLES_DIRECTORY / "sprites" / f"{name}.png")
    first_frame, *other_frames = draw_spinner_frames()
    first_frame.save(
        SAMPLES_DIRECTORY / "spinner.gif",
        save_all=True,
        append_images=other_frames,
        duration=80,
        loop=0,
    )
