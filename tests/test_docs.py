"""The commands of the README and the tutorial, as they stand there, with the default models."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from conftest import ROOT, python
from PIL import Image


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text(), re.DOTALL)


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a block's lines, and returns what the last one printed. CI itself runs pip and make."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")

    def run_lines(lines):
        printed = None
        for program, *arguments in (shlex.split(line, comments=True) for line in lines):
            if program == "python":
                assert python(*arguments).returncode == 0
            elif program == "clipvqa" and arguments[0] != "ui":  # which has a test of its own
                done = cli(*arguments)
                assert done.status == 0, done.err
                printed = done.out
        return printed

    return run_lines


def test_the_readme(run, tmp_path, capsys):
    (session,) = blocks("README.md", "console")
    run(line[2:] for line in session.splitlines() if line.startswith("$ "))
    written, shown = (list(csv.reader(text.splitlines()[-2:])) for text in (Path("answers.csv").read_text(), session))
    assert (written[0][:5], written[1][0], written[1][1:4:2]) == (shown[0], shown[1][0], shown[1][1:4:2])
    Image.open("photos/bus.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("mirrored.png")
    for name in ("items.csv", "labelled.csv"):
        rows = (f"{photo},Is there a bus?,yes\n" for photo in ("photos/bus.png", "mirrored.png"))
        (tmp_path / name).write_text("image,question,answer\n" + "".join(rows))
    run("".join(blocks("README.md", "sh")).splitlines())
    assert (tmp_path / "fixes" / "adapter.json").exists()
    exec("".join(blocks("README.md", "python")))
    assert capsys.readouterr().out == "red\n"


def test_every_link_and_script_that_the_docs_name_is_there():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles}

    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)
        for script in re.findall(r"(?:benchmarks|examples|tests)/\w+\.py", page.read_text()):
            assert (ROOT / script).exists(), (page.name, script)


def test_the_examples_of_extending(photos):
    done = python("-c", "".join(blocks("docs/extending.md", "python")), cwd=photos)
    assert done.stdout.split() == ["red", "red"], done.stderr


def test_the_tutorial_ends_in_a_better_scan(run, tmp_path):
    def right(name):
        rows = csv.DictReader((tmp_path / name).read_text().splitlines())
        truths = (
            (row["answer"], [*row["image"][:-4].split("-"), "yes" if "spoon" in row["image"] else "no"]) for row in rows
        )
        return sum(answer in true for answer, true in truths)

    run("".join(blocks("docs/tutorial.md", "sh")).splitlines())
    assert right("answers.csv") < right("better.csv") >= 115
    assert {p.name for p in (tmp_path / "spoons").iterdir()} == {p.name for p in tmp_path.glob("photos/*spoon.jpg")}
    assert len(list(tmp_path.glob("photos/*family.jpg.xmp"))) == 12
    assert "Cats" in (tmp_path / "cats.html").read_text(encoding="utf-8")


def test_the_notebook(monkeypatch):
    monkeypatch.delenv("CLIPVQA_DETECTOR")
    cells, names, shown = json.loads((ROOT / "examples" / "tour.ipynb").read_bytes())["cells"], {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        exec("".join(cell["source"][:-1]), names)
        shown.append(eval(cell["source"][-1], names))
    assert "<b>1 (" in shown[0]._repr_html_()
    assert (len(shown[0].objects), shown[1]["answer"].tolist()) == (1, ["yes", "no", "no", "yes"])


def test_the_example_of_a_service(photos):
    def ask(name):
        try:
            with urlopen(f"{address}?q=Is+there+a+cat?", (photos / name).read_bytes()) as response:
                return json.load(response)["answer"]
        except HTTPError as error:
            return error.code

    with subprocess.Popen([sys.executable, ROOT / "examples" / "service.py", "0"], stdout=subprocess.PIPE) as service:
        try:
            address = service.stdout.readline().decode().strip()
            with ThreadPoolExecutor(3) as pool:
                assert list(pool.map(ask, ["cat.jpg", "bus.png", "vocab.txt"])) == ["yes", "no", 400]
        finally:
            service.terminate()
