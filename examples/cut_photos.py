"""Make the tutorial's folder: python examples/cut_photos.py FOLDER

Its 60 photos are cut from four that come with scikit-image: Stefan van der Walt's cat and Rachel Michetti's coffee
(both CC0), and NASA's astronaut and SpaceX's rocket (both in the public domain). A file's name tells its true answers.
"""

import random
import sys
from pathlib import Path

from PIL import Image
from skimage import data

SOURCES = [("family", data.chelsea()), ("travel", data.coffee()), ("work", data.rocket())]
SOURCES += [("travel", data.coffee()), ("work", data.astronaut())]
BOWL, SPOON = (335, 235, 405, 320), (320, 60, 430, 330)  # in the photo of the coffee

folder, rng, count = Path(sys.argv[1]), random.Random(0), 0
folder.mkdir(exist_ok=True)
while count < 60:
    album, pixels = SOURCES[count % len(SOURCES)]
    side = rng.randint(110, 280)
    left, top = (rng.randint(0, length - side) for length in pixels.shape[1::-1])
    right, bottom = left + side, top + side
    shows = album == "travel" and left <= BOWL[0] and top <= BOWL[1] and right >= BOWL[2] and bottom >= BOWL[3]
    clear = album != "travel" or right <= SPOON[0] or left >= SPOON[2]
    if shows or clear:  # a sliver of the spoon would have no true answer
        name = f"{count:02}-{album}{'-spoon' * shows}.jpg"
        Image.fromarray(pixels[top:bottom, left:right]).save(folder / name, quality=92)
        count += 1
