"""Every benchmark runs to its end, on the first rows of the public data and with small models."""

import json
import os

import pytest
from conftest import ROOT, python
from tiny_models import tiny_detector

from clipvqa.tables.items import read_labelled

RUNS = {  # each with the file that it writes
    "adaptation.py bias read waste": "adaptation.json",
    "audits.py --draws 2": "audits.json",
    "bursts.py rule verdicts groups": "bursts.json",
    "domains.py shapes": "domains.json",
    "entailment.py search test": "entailment.json",
    "few_labels.py accuracy cost": "few_labels.json",
    "few_shot.py": "few_shot.json",
    "fit_profile.py {model}": "{name}.json",
    "fit_things.py": "things.json",
    "folder_job.py": "folder_job.json",
    "gpu.py tower t5 scan tune": "gpu.json",
    "heat_map.py --questions 2": "heat_map.json",
    "index_speed.py --scale 0.0002": "index_speed.json",
    "label_loop.py waste shapes --seeds 1": "label_loop.json",
    "memory.py batch photos awkward": "memory.json",
    "paper.py --rows 4 --shots 1 --keep 4": "paper.json",
    "peers.py --data objects --photos 20 clipvqa plain_siglip": "peers.json",
    "repeat.py --list": None,
    "result_speed.py": "result_speed.json",
    "results_table.py fused": "accuracy.json",
    "review_speed.py --photos 120": "review_speed.json",
    "reviews.py --draws 1": "reviews.json",
    "search.py --scale 0.0002": None,
    "single_things.py --rows 6": "single_things.json",
    "speed.py --questions 1": "speed.json",
    "tapc_counts.py --rows 2": "tapc_counts.json",
    "template_quality.py routes free": "template_quality.json",
    "tower.py speed f1 mix --photos 4": "tower.json",
}
NO_BENCHMARKS = {"altered", "coco_table", "experiments", "general_words", "public_data", "random_models", "shifts"}
ROWS = {"objects": 40, "logic": 40, "vqa": 14, "waste": 32, "shapes": 6, "daquar": 6, "snli_ve": 30}
ROWS |= {"scenes": 6, "site": 10, "aquarium": 6}


@pytest.fixture
def small_data(shared, tmp_path):
    (data := tmp_path / "shared" / "data").mkdir(parents=True)
    (data / "awkward").symlink_to(shared / "data" / "awkward")
    for name, count in ROWS.items():
        (data / name).mkdir()
        for path in (shared / "data" / name).iterdir():
            if path.suffix in (".csv", ".jsonl"):
                lines = path.read_text().splitlines(True)
                if name in ("objects", "scenes") and path.suffix == ".csv":
                    lines = [",".join(line.split(",")[:4]).rstrip() + "\n" for line in lines]
                rest = lines[1 :: len(lines) // count][:count]
                (data / name / path.name).write_text("".join([lines[0], *rest]))
            else:
                (data / name / path.name).symlink_to(path)
    return data.parent


def test_every_benchmark_has_a_trial_run():
    scripts = {path.stem for path in (ROOT / "benchmarks").glob("*.py")}
    assert {run.partition(".py")[0] for run in RUNS} == scripts - NO_BENCHMARKS


@pytest.mark.slow
def test_every_benchmark_runs(small_data, with_parser, models, tmp_path):
    (results := tmp_path / "results").mkdir()
    own = {"CLIPVQA_SHARED": small_data, "CLIPVQA_BENCHMARK_TRIAL": results, "CLIPVQA_CACHE_DIR": tmp_path / "cache"}
    own["TRIAL_DETECTOR"] = tiny_detector("OwlViT", tmp_path / "owl")
    names = {"model": models["siglip"], "name": os.path.basename(models["siglip"])}  # noqa: PTH119
    runs = [run.format(**names) for run in RUNS]
    done = python(
        ROOT / "tests" / "benchmark_trial.py", models["siglip"], *runs, env=os.environ | own | {"OMP_NUM_THREADS": "1"}
    )
    assert (done.returncode, "failed:" in done.stderr) == (0, False), done.stderr
    assert all(json.loads((results / name.format(**names)).read_text()) for name in filter(None, RUNS.values()))


def test_cocos_own_files_become_a_table_of_labels(photos, tmp_path):
    coco = {"images": [{"id": 7, "file_name": "cat.jpg"}], "annotations": [{"image_id": 7, "category_id": 17}]}
    coco["categories"] = [{"id": 17, "name": "cat"}, {"id": 22, "name": "elephant"}]
    (tmp_path / "instances.json").write_text(json.dumps(coco))
    python(ROOT / "benchmarks" / "coco_table.py", tmp_path / "instances.json", photos, tmp_path / "t.csv", check=True)
    found = [
        (item.source.resolve(), item.question, *label.answers) for item, label in read_labelled(tmp_path / "t.csv")
    ]
    assert found == [
        (photos / "cat.jpg", "Is there a cat?", "yes"),
        (photos / "cat.jpg", "Is there an elephant?", "no"),
    ]
