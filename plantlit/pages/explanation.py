"""One of `explain`'s pictures: the photo beside its evidence, above the answer and a scale."""

import numpy as np
from matplotlib.font_manager import findfont, get_font
from PIL import Image, ImageDraw, ImageFont

from plantlit.evaluation.gradcam import painted

_LEAST_WIDTH, _LINE = 900, 30


def has_evidence(drawn: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(drawn), 2).any())


def explanation(plain: Image.Image, drawn: Image.Image, answer: str, subject: str) -> Image.Image:
    scale = max(1, _LEAST_WIDTH / 2 / max(plain.size))
    width, height = (round(scale * side) for side in plain.size)
    sheet = Image.new("RGB", (max(_LEAST_WIDTH, 2 * width + 8), height + 3 * _LINE + 16), "white")
    for left, picture in ((0, plain), (width + 8, drawn)):
        sheet.paste(picture.resize((width, height)), (left, 0))
    file, draw = findfont("DejaVu Sans"), ImageDraw.Draw(sheet)
    font, letters = ImageFont.truetype(file, 20), get_font(file).get_charmap()
    if not set(map(ord, answer + subject)) <= letters.keys():
        answer, subject = "The answer is in index.csv", "that class"
    found = has_evidence(drawn)
    lines = [answer, f"Evidence for {subject}:" if found else f"No part of the photo speaks for {subject}."]
    for number, line in enumerate(lines):
        draw.text((8, height + 8 + number * _LINE), line, "black", font)
    if found:
        ramp = np.tile(np.linspace(0, 1, 300, dtype=np.float32), (22, 1))
        sheet.paste(painted(Image.new("L", (300, 22), 150), ramp), (66, top := height + 8 + 2 * _LINE))
        draw.text((8, top), "none", "black", font)
        draw.text((374, top), "the most in this photo", "black", font)
    return sheet
