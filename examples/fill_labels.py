"""Fill in the tutorial's labels from the files' names: python examples/fill_labels.py TABLE"""

import csv
import sys
from pathlib import Path

table = Path(sys.argv[1])
rows = list(reader := csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines()))
with table.open("w", newline="", encoding="utf-8-sig") as file:
    writer = csv.DictWriter(file, reader.fieldnames)
    writer.writeheader()
    for row in rows:
        _, album, *spoon = Path(row["image"]).stem.split("-")
        there = {"Is there a spoon?": bool(spoon), "Is there a cat?": album == "family"}.get(row["question"])
        writer.writerow(row | {"answer": album if there is None else "yes" if there else "no"})
