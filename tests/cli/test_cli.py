import csv
import json
import os

import pytest
from conftest import ROOT, python, read_rows, write_rows

FIELDS = [
    "image",
    "question",
    "answer",
    "confidence",
    "candidates",
    "template",
    "error",
    "fingerprint",
    "reading",
    "objects",
]
WITHOUT_TORCH = """
import atexit, sys
atexit.register(lambda: print("torch" in sys.modules, file=sys.stderr))
from clipvqa.cli import main
main()
"""


def test_the_demo_with_every_default(cli, photos):
    run = cli("answer", photos / "bus.png", "What color is the bus?", "--explain")
    assert run.out.splitlines()[0] == "red"
    for shown in ("The color of the bus is [mask].", "t5", "prior", "image score", "the color of the bus is red."):
        assert shown in run.out


def test_json_has_the_contracts_fields(cli, small, photos):
    result = cli("answer", photos / "bus.png", "What color is the bus?", "--json", "--top-k", 2, *small).json
    assert list(result) == FIELDS
    assert [list(candidate) for candidate in result["candidates"]] == [["answer", "confidence"]] * 2


def test_help_and_a_cached_answer_import_no_torch(cli, small, photos):
    # This question asks for the parser too, which is missing.
    arguments = ["answer", photos / "bus.png", "The color is what?", *small]
    first = cli(*arguments)
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    again, helped = (python("-c", WITHOUT_TORCH, *given, env=offline) for given in (arguments, ["--help"]))
    assert again.stdout == first.out
    assert "answer" in helped.stdout
    assert again.stderr.splitlines()[-1] == helped.stderr.strip() == "False"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--recipe", "best"], "fused, tapc, qip"),
        (["--device", "tpu"], "cuda:N"),
        (["--precision", "int4"], "bf16"),
        (["--vocab", "nowhere.txt"], "nowhere.txt"),
        (["--choices", "red"], "2 to"),
        (["--model", "google/flan-t5-small"], "CLIP or SigLIP"),
        (["--template", "No slot."], "[mask]"),
    ],
)
def test_unusable_input_gives_one_message_and_status_2(cli, photos, options, cause):
    run = cli("answer", photos / "bus.png", "What color is the bus?", *options)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err


def test_control_characters_never_reach_the_terminal(cli, small, photos):
    run = cli("answer", photos / "bus.png", "What color is the bus?", "--choices", "\x1b[31mred,[bold]blue", *small)
    assert "\x1b" not in run.out
    assert "[bold]blue" in run.out


def test_batch_keeps_order_and_reports_failed_rows(cli, small, photos, tmp_path):
    rows = [
        {"id": n, "image": name, "question": "What color is the bus?"}
        for n, name in enumerate(["bus.png", "gone.png", "blue_bus.png"])
    ]
    items = write_rows(tmp_path / "items.jsonl", rows)
    for name in ("out.jsonl", "out.csv"):
        run = cli("batch", items, "-o", tmp_path / name, "--images", photos, *small)
        assert (run.status, run.out) == (3, "")
        assert "row 2" in run.err
    results = read_rows(tmp_path / "out.jsonl")
    assert list(results[0]) == ["id", *FIELDS[:-2], "made_with", *FIELDS[-2:]]
    assert [(r["id"], r["image"], r["answer"]) for r in results] == [
        (0, "bus.png", "red"),
        (1, "gone.png", None),
        (2, "blue_bus.png", "blue"),
    ]
    table = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [json.loads(row["candidates"]) for row in table] == [result["candidates"] for result in results]


def test_batch_reads_official_questions_and_writes_official_results(cli, small, photos, tmp_path):
    (tmp_path / "val2014").mkdir()
    (tmp_path / "val2014" / "COCO_val2014_000000000042.jpg").write_bytes((photos / "cat.jpg").read_bytes())
    (tmp_path / "COCO_val2014_000000000042.gif").touch()
    questions = {"info": {}, "questions": [{"image_id": 42, "question": "Is this a cat?", "question_id": 42000}]}
    (tmp_path / "q.json").write_text(json.dumps(questions))
    assert (
        cli("batch", tmp_path / "q.json", "-o", tmp_path / "o.csv", "--vqa-results", tmp_path / "r.json", *small).status
        == 0
    )
    assert json.loads((tmp_path / "r.json").read_text()) == [{"question_id": 42000, "answer": "yes"}]


@pytest.mark.parametrize(("name", "cause"), [("items.jsonl", "would replace"), ("out.docx", ".jsonl")])
def test_a_bad_output_is_refused_and_loses_nothing(cli, tmp_path, name, cause):
    items = write_rows(tmp_path / "items.jsonl", [{"image": "a.jpg", "question": "What?"}])
    run = cli("batch", items, "-o", tmp_path / name)
    assert run.status == 2
    assert cause in run.err
    assert read_rows(items) == [{"image": "a.jpg", "question": "What?"}]


def test_cache_info_and_clear(cli, models, photos, tmp_path):
    where = ["--cache-dir", tmp_path]
    cli(
        "answer",
        photos / "cat.jpg",
        "What is it?",
        "--choices",
        "cat,dog",
        "--template",
        "A [mask].",
        "--model",
        models["siglip"],
        *where,
    )
    assert cli("cache", "info", "--json", *where).json["stages"]["image vectors"] == {
        "entries": 1,
        "bytes": 1 + 17 * (16 + 4) * 2,
    }
    assert cli("cache", "clear", *where).status == 0
    assert cli("cache", "info", "--json", *where).json["stages"] == {}


def test_download_prints_each_models_folder(cli, with_parser):
    run = cli("download", "--t5", "google/flan-t5-small")
    assert [
        name in line for name, line in zip(("siglip", "flan-t5-small", "stanza"), run.out.splitlines(), strict=True)
    ] == [True] * 3


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_answers(source, photos, tmp_path):
    if source == "wheel":
        built = python("-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
        assert built.returncode == 0, built.stderr
    elif not (ROOT / ".git").exists():
        pytest.skip("This copy is not a git checkout.")
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    installed = python("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", package)
    assert installed.returncode == 0, installed.stderr
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in python("-c", "import clipvqa; print(clipvqa.__file__)", **outside).stdout
    run = python(
        tmp_path / "site" / "bin" / "clipvqa", "answer", photos / "bus.png", "What color is the bus?", **outside
    )
    assert run.stdout.splitlines()[:1] == ["red"], run.stderr


def test_templates_keeps_the_users_columns_and_says_what_decided(cli, tmp_path):
    asked = ["What color is the bus?", "Is the old dog on the left asleep?", "Is there a dog?", "Où est le chien ?"]
    rows = [{"question": question, "source": "survey", "kind": "easy", "confidence": "high"} for question in asked]
    options = ["--t5", "google/flan-t5-small", "--method", "t5"]
    run = cli("templates", write_rows(tmp_path / "q.jsonl", rows), "-o", tmp_path / "t.jsonl", *options)
    found = read_rows(tmp_path / "t.jsonl")
    assert [{name: row[name] for name in rows[0]} for row in found] == rows
    decided = [("t5", "demonstration"), ("t5", "t5"), ("parse", "rules"), ("fallback", "fallback")]
    assert [(row["template_source"], row["decided_by"]) for row in found] == decided
    assert run.err.count("doesn't look like English") == 1


def test_a_question_is_not_expanded_on_windows_and_a_system_error_is_a_message(cli, monkeypatch):
    def refuse(**options):
        raise PermissionError(13, "Permission denied", str(options))

    monkeypatch.setattr("clipvqa.cli.app", refuse)
    run = cli()
    assert (run.status, "{'windows_expand_args': False}: Permission denied" in run.err) == (2, True)
