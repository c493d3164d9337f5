"""What 16 shots of each kind of question add to the default recipe: python benchmarks/few_shot.py

A head learns them from vqa/train, and all of vqa/val is scored. The paper's own shots are in paper.py.
"""

from experiments import compared, once, points, tuned
from shifts import rows_of

from clipvqa import Pipeline

NAME = "fused, val, K = 16, head"


def measure() -> dict:
    plain, rows = Pipeline(), rows_of("vqa", "val")
    learned = tuned(NAME, rows_of("vqa", "train"), plain, method="head", shots=16)
    return compared(rows, points(plain, rows), points(learned, rows))


if __name__ == "__main__":
    once("few_shot.json", NAME, measure)
