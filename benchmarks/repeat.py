"""Every figure of docs/results.md, again: python benchmarks/repeat.py [--list]

It runs each command that the page names, one after another and with a cache of its own, which takes hours on two cores.
A run that is stopped goes on where it was. To start anew, delete benchmarks/work/repeat. The results that scripts would
otherwise reuse are first moved aside, to a dated folder in benchmarks/work.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import time

from public_data import RESULTS, ROOT, SHARED

KEPT = {"template_labels.json", "paper_official.json"}  # verdicts, and runs on other data
WORK = ROOT / "benchmarks" / "work" / "repeat"


def commands() -> list[str]:
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    found = dict.fromkeys(re.findall(r"python (benchmarks/\w+\.py[^`\n]*)", page))
    return [command for command in found if not command.startswith(("benchmarks/repeat", "benchmarks/gpu"))]


def repeat() -> None:
    if not (SHARED / "data").is_dir():
        sys.exit(f"There is no public data in {SHARED}. See docs/development.md.")
    if not (record := WORK / "done.txt").exists():
        (earlier := WORK.with_name(time.strftime("results before %Y-%m-%d %H%M%S"))).mkdir(parents=True)
        for path in [path for path in RESULTS.glob("*.json") if path.name not in KEPT]:
            path.rename(earlier / path.name)
        WORK.mkdir(exist_ok=True)
        record.touch()
    own = os.environ | {"CLIPVQA_CACHE_DIR": str(WORK / "cache")}
    for command in commands():
        if command not in (done := record.read_text()).splitlines():
            print(command, flush=True)
            subprocess.run([sys.executable, *shlex.split(command)], cwd=ROOT, env=own, check=True)
            record.write_text(f"{done}{command}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--list", action="store_true", help="only print the commands")
    print(*commands(), sep="\n") if parser.parse_args().list else repeat()
