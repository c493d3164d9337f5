"""Draw the tutorial's photos: python examples/draw_parcels.py FOLDER

Each is a parcel with a sticker. Red ones go by air and blue ones by sea, which no model could know.
"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

folder, rng = Path(sys.argv[1]), random.Random(0)
folder.mkdir(exist_ok=True)
for number in range(40):
    image = Image.new("RGB", (224, 224), tuple(rng.randrange(215, 256) for _ in "rgb"))
    x, y, color = rng.randint(90, 134), rng.randint(90, 134), ("red", "blue")[number % 2]
    ImageDraw.Draw(image).rectangle((x - 80, y - 65, x + 80, y + 65), "tan", "saddlebrown", 3)
    ImageDraw.Draw(image).circle((x + rng.randint(-20, 20), y), rng.randint(30, 50), color)
    image.save(folder / f"{color}-{number}.png")
