"""Synthetic leaves, for the demo and for plugins' tests."""

import io
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from plantlit.machine import threaded

_CANVAS = 256


def draw_leaves(folder: Path, classes: Sequence[str], per_class: int, size: int = 128, seed: int = 0) -> Path:
    """Write class folders of drawn leaves. The first class is healthy; each other has its own kind of lesion."""

    def write(job: tuple[int, int]) -> None:
        kind, number = job
        (folder / classes[kind]).mkdir(parents=True, exist_ok=True)
        # With no separator, or a plugin that groups photos by a part of their names would put all in one group.
        (folder / classes[kind] / f"{number:03}synthetic{kind}.jpg").write_bytes(_jpeg(seed, kind, number, size))

    list(threaded(write, [(kind, number) for kind in range(len(classes)) for number in range(per_class)]))
    return folder


@lru_cache(256)  # Each of a plugin's checks asks for the same leaves.
def _jpeg(seed: int, kind: int, number: int, size: int) -> bytes:
    leaf, out = _leaf(kind, np.random.default_rng([seed, kind, number])), io.BytesIO()
    leaf.resize((size, size), Image.Resampling.LANCZOS).save(out, "JPEG", quality=90)
    return out.getvalue()


def _leaf(kind: int, random: np.random.Generator) -> Image.Image:
    def tint(*colour: int) -> tuple[int, ...]:
        return tuple(np.clip(colour + random.normal(0, 10, 3), 0, 255).astype(int).tolist())

    soil = random.normal((105, 85, 65), 14) + random.normal(0, 24, (20, 20, 1))
    picture = Image.fromarray(soil.clip(0, 255).astype(np.uint8)).resize((_CANVAS, _CANVAS), Image.Resampling.BICUBIC)
    along = np.linspace(0, 1, 40)
    half_width = random.uniform(55, 85) * np.sin(np.pi * along ** random.uniform(0.7, 1.1))
    x = 14 + 228 * along
    outline = Image.new("L", picture.size)
    ImageDraw.Draw(outline).polygon(
        np.c_[np.r_[x, x[::-1]], 128 + np.r_[half_width, -half_width[::-1]]].ravel().tolist(), 255
    )
    blade = Image.new("RGB", picture.size, tint(70, 135, 55))
    draw, vein = ImageDraw.Draw(blade), tint(130, 175, 100)
    draw.line((0, 128, _CANVAS, 128), vein, 3)
    for start in np.arange(20, 230, random.uniform(22, 34)):
        draw.line((start + 55, 40, start, 128, start + 55, 216), vein)
    # Every leaf has a little dirt, so that a mark alone doesn't tell the class.
    for lesion in [0] * random.integers(0, 6) + [kind] * random.integers(3, 9) * (kind > 0):
        place = random.integers(8, 32)
        centre = np.array([x[place], 128 + half_width[place] * random.uniform(-0.8, 0.8)])
        radius = random.uniform(5, 10)
        shade = 70 * ((lesion - 1) // 3)
        if lesion == 0:
            _disc(draw, centre, radius / 2.5, tint(90, 75, 55))
        elif lesion % 3 == 1:  # A dark spot in a halo.
            _disc(draw, centre, radius * 1.5, tint(190, 185, 70 + shade))
            _disc(draw, centre, radius, tint(75 + shade, 45, 30))
        elif lesion % 3 == 2:  # A cluster of pustules.
            for offset in random.normal(0, radius, (9, 2)):
                _disc(draw, centre + offset, 2.6, tint(200, 105, 30 + 2 * shade))
        else:  # A pale streak.
            reach = np.array([3 * radius, random.normal(0, 3)])
            draw.line([*(centre - reach), *(centre + reach)], tint(185 - shade, 205, 130 + shade), int(radius))
    angle = random.uniform(0, 360)
    picture.paste(blade.rotate(angle, Image.Resampling.BILINEAR), mask=outline.rotate(angle, Image.Resampling.BILINEAR))
    blurred = np.asarray(picture.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.2))))
    return Image.fromarray((blurred * random.uniform(0.75, 1.2)).clip(0, 255).astype(np.uint8))


def _disc(draw: ImageDraw.ImageDraw, centre: np.ndarray, radius: float, colour: tuple[int, ...]) -> None:
    draw.ellipse([*(centre - radius), *(centre + radius)], colour)
