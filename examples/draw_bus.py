"""Draw the demo's picture, a red bus on a road: python examples/draw_bus.py bus.png"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw


def draw_bus(color: str = "#d21f1f") -> Image.Image:
    image = Image.new("RGB", (640, 480), "#bfe3f7")
    draw = ImageDraw.Draw(image)
    draw.ellipse((530, 25, 600, 95), fill="#ffd93b")
    draw.rectangle((0, 300, 640, 350), fill="#74b35a")
    draw.rectangle((0, 350, 640, 480), fill="#5b5b5b")
    for left in range(10, 640, 110):
        draw.rectangle((left, 440, left + 60, 448), fill="white")
    draw.rounded_rectangle((60, 160, 580, 375), radius=28, fill=color)
    for left in range(85, 440, 78):
        draw.rounded_rectangle((left, 190, left + 62, 262), radius=8, fill="#e3f4fb")
    draw.rectangle((485, 190, 555, 360), fill="#e3f4fb", outline="#333333", width=4)
    draw.line((520, 190, 520, 360), fill="#333333", width=4)
    for left in (120, 380):
        draw.ellipse((left, 330, left + 84, 414), fill="#1c1c1c")
        draw.ellipse((left + 24, 354, left + 60, 390), fill="#c9c9c9")
    return image


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "bus.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    draw_bus().save(path)
