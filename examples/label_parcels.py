"""Fill in the tutorial's labels from the files' names: python examples/label_parcels.py TABLE"""

import csv
import sys
from pathlib import Path

table = Path(sys.argv[1])
rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
with table.open("w", newline="", encoding="utf-8") as file:
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(row | {"answer": "air" if Path(row["image"]).name.startswith("red") else "sea"} for row in rows)
