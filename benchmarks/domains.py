"""UDAM and its baselines: python benchmarks/domains.py shapes | daquar ...

BiNor learns 300 labelled rows of vqa/train in both towers' last two blocks, with the target's train rows as unlabelled
ones. Each run is scored on 600 questions of the target's val, and paired with the style prompts alone.
"""

import sys

from experiments import compared, once, points, share_frozen_blocks, tuned
from public_data import sized
from shifts import rows_of

from clipvqa import Pipeline
from clipvqa.learning.training.settings import LAST_BLOCKS
from clipvqa.research.alignment import ALIGNMENTS

STYLES = {"daquar": "a dim photo of a room", "shapes": "an abstract drawing"}
PLAIN, SOURCE = Pipeline(), rows_of("vqa", "train")[:300]
HOW = {"scope": "all", "demonstrations": "no", "last_blocks": LAST_BLOCKS, "learning_rate": 2e-3, "epochs": sized(2, 1)}


def measure(target: str, name: str) -> dict:
    unlabelled, rows = [item for item, _ in rows_of(target, "train")[:300]], rows_of(target, "val")[:600]

    def toward(alignment: str) -> Pipeline:
        options = HOW | {"target": unlabelled, "target_style": STYLES[target], "alignment": alignment}
        return tuned(f"{target} {alignment}", SOURCE, PLAIN, **options)

    other = toward(name) if name in ALIGNMENTS else tuned(name, SOURCE, PLAIN, **HOW) if name != "untuned" else PLAIN
    return compared(rows, points(toward("none"), rows), points(other, rows))


if __name__ == "__main__":
    share_frozen_blocks(PLAIN)
    for target in sys.argv[1:] or sys.exit(__doc__):
        for name in (*ALIGNMENTS, "untuned", "source only"):
            once("domains.json", f"{target}, {name}", lambda target=target, name=name: measure(target, name))
