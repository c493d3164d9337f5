"""Every figure of docs/results.md, again: python benchmarks/repeat.py [--list]

It runs each command that the page names, one after another, which takes days on two cores. A run that is stopped goes
on where it was. After a new commit it starts anew, and first deletes the results that scripts would otherwise reuse.
"""

import re
import shlex
import subprocess
import sys

from public_data import RESULTS, ROOT

KEPT = {"template_labels.json"}  # which are verdicts, and no results


def commands() -> list[str]:
    found = re.findall(
        r"python (benchmarks/\w+\.py[^`\n]*)", (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    )
    return [
        command for command in dict.fromkeys(found) if not command.startswith(("benchmarks/repeat", "benchmarks/gpu"))
    ]


def repeat() -> None:
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    if not (record := ROOT / "benchmarks" / "work" / f"repeated at {commit}.txt").exists():
        for path in (path for path in RESULTS.glob("*.json") if path.name not in KEPT):
            path.unlink()
        record.parent.mkdir(exist_ok=True)
        record.touch()
    for command in commands():
        if command not in (done := record.read_text()).splitlines():
            print(command, flush=True)
            subprocess.run([sys.executable, *shlex.split(command)], cwd=ROOT, check=True)
            record.write_text(f"{done}{command}\n")


if __name__ == "__main__":
    print(*commands(), sep="\n") if "--list" in sys.argv else repeat()
