"""A wide table of labels from COCO's own files: python benchmarks/coco_table.py INSTANCES.json PHOTOS OUT.csv

It has a question for each of COCO's classes, and a seeded sample of 772 photos.
"""

import json
import random
import sys
from pathlib import Path

from clipvqa.prompting.english import singular, with_article
from clipvqa.tables.items import path_from
from clipvqa.tables.output import writing_rows

instances, photos, table = sys.argv[1:] or sys.exit(__doc__)
coco = json.loads(Path(instances).read_bytes())
questions = {kind["id"]: f"Is there {with_article(singular(kind['name']))}?" for kind in coco["categories"]}
present = {(thing["image_id"], thing["category_id"]) for thing in coco["annotations"]}
with writing_rows(table, ["image", *questions.values()]) as write:
    for image in random.Random(0).sample(coco["images"], min(772, len(coco["images"]))):
        labels = {question: "yes" if (image["id"], kind) in present else "no" for kind, question in questions.items()}
        write({"image": path_from(Path(photos, image["file_name"]), table)} | labels)
