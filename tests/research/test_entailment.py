"""Entailment, learned on one modality and applied to the other."""

import shutil

import numpy as np
import pytest
from conftest import base, read_rows, write_rows

from clipvqa import ClipVQAError, Entailer, train_entailment
from clipvqa.research.entailment.fit import joined
from clipvqa.research.entailment.head import FROM_CAPTIONS, Head, Reading, logits
from clipvqa.research.entailment.pairs import read_labelled_pairs, read_pairs

CAPTIONS = {"cat": "A cat looks at the camera.", "coffee": "A cup of coffee.", "rocket": "A rocket on a launch pad."}
CLAIMS = {"cat": "There is a cat.", "coffee": "There is coffee.", "rocket": "There is a rocket."}
ROWS = [
    {
        "Flickr30K_ID": str(100 + n),
        "pairID": f"{seen}-{claimed}",
        "sentence1": caption,
        "sentence2": claim,
        "gold_label": "entailment" if seen == claimed else "contradiction",
    }
    for n, (seen, caption) in enumerate(CAPTIONS.items())
    for claimed, claim in CLAIMS.items()
]


@pytest.fixture
def table(photos, tmp_path):
    (tmp_path / "flickr").mkdir()
    for n, name in enumerate(CAPTIONS):
        shutil.copy(photos / f"{name}.jpg", tmp_path / "flickr" / f"{100 + n}.jpg")
    return write_rows(tmp_path / "pairs.jsonl", ROWS)


@pytest.mark.parametrize(("learned", "applied"), [("text", "image"), ("image", "text")])
def test_a_head_transfers_to_the_other_modality_and_to_new_sentences(pipeline, table, tmp_path, learned, applied):
    center = tmp_path / "flickr" if learned == "text" else None
    train_entailment(table, tmp_path / "head", pipeline=pipeline, premise=learned, center=center)
    claims = dict(
        zip(CLAIMS.values(), ["A kitten with stripes.", "An espresso on a saucer.", "A spacecraft."], strict=True)
    )
    captions = dict(zip(CAPTIONS.values(), ["A tabby cat.", "Coffee in a red cup.", "A rocket at dusk."], strict=True))
    if learned == "image":  # three photos teach no new hypotheses
        claims = dict(zip(claims, claims, strict=True))
    unseen = [row | {"sentence1": captions[row["sentence1"]], "sentence2": claims[row["sentence2"]]} for row in ROWS]
    found = Entailer(tmp_path / "head", pipeline).predict_table(write_rows(table, unseen), premise=applied)
    assert [result.label for result in found] == [row["gold_label"] for row in ROWS]


def test_a_region_that_shows_the_hypothesis_counts_unless_the_head_is_an_old_one():
    width, rng = 32, np.random.default_rng(0)
    cosine = np.concatenate([np.zeros(4 * width), np.ones(width) / width])[None]
    layers = {"hidden.weight": cosine, "hidden.bias": np.zeros(1)}
    layers |= {"output.weight": np.array([[9.0], [0], [0]]), "output.bias": np.array([0, 1.5, 0])}
    views, centers = np.linalg.qr(rng.normal(size=(width, 5)))[0].T[None], {"hypothesis": 0, "image": 0}
    old, new = (Head(layers, centers, own).probs(views, "image", views[:, 3]) for own in (Reading(), FROM_CAPTIONS))
    assert (old.argmax(), new.argmax()) == (1, 0)


def test_joined_members_give_the_mean_of_their_logits():
    rng = np.random.default_rng(0)
    shapes = {"hidden.weight": (4, 10), "hidden.bias": 4, "output.weight": (3, 4), "output.bias": 3}
    members = [{name: rng.normal(size=shape) for name, shape in shapes.items()} for _ in range(3)]
    fused = rng.normal(size=(5, 10))
    assert logits(joined(members), fused) == pytest.approx(np.mean([logits(own, fused) for own in members], 0))


def test_the_commands(cli, models, table, tmp_path):
    head, out, model = tmp_path / "head", tmp_path / "out.jsonl", ["--model", models["siglip"]]
    assert cli("entail", "train", table, "-o", head, *model, "--json").json == {
        "pairs": 9,
        "held_out": None,
        "failed": {},
    }
    bare = [{"Flickr30K_ID": 100, "sentence2": text} for text in ("A cat.", "", "very " * 80)]
    rows = write_rows(tmp_path / "bare.jsonl", [*bare, {"Flickr30K_ID": 7, "sentence2": "A cat."}])
    run = cli("entail", "predict", head, rows, "--images", tmp_path / "flickr", "-o", out, *model)
    assert (run.status, "--center" in run.err) == (3, True)
    good, *bad = read_rows(out)
    assert [word in row["error"] for word, row in zip(("empty", "tokens", "no image"), bad, strict=True)] == [True] * 3
    alone = cli("entail", "predict", head, tmp_path / "flickr" / "100.jpg", "A cat.", *model, "--json").json
    assert (alone["label"], alone["confidence"]) == (good["label"], pytest.approx(good["confidence"], abs=1e-3))
    assert "-o OUT" in cli("entail", "predict", head, rows).err


def test_a_head_is_refused_on_another_model_and_replaces_only_a_head(models, table, tmp_path):
    for _ in range(2):
        train_entailment(table, tmp_path / "head", pipeline=base(models["siglip"]))
    with pytest.raises(ClipVQAError, match=f"{models['siglip']}.*{models['vit']}"):
        Entailer(tmp_path / "head", base(models["vit"]))
    with pytest.raises(ClipVQAError, match="--overwrite"):
        train_entailment(table, write_rows(tmp_path / "mine.jsonl", [{"note": "mine"}]))
    with pytest.raises(ClipVQAError, match="is not an entailment head"):
        Entailer(table)


def test_labels_as_snli_and_people_write_them(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("My pairs\nSentence1;Sentence2;Gold Label\nA.;B.;Neutral\n\nA.;C.;-\nA.;D.;\n")
    assert [label for _, label in read_labelled_pairs(path)] == ["neutral", None, None]
    assert [pair.premise for pair in read_pairs(path)] == ["A."] * 3
    path.write_text("sentence1,sentence2,gold_label\nA.,B.,2\n")
    with pytest.raises(ClipVQAError, match="Row 1"):
        read_labelled_pairs(path)


def test_image_pairs_as_people_write_them(table):
    path = table.with_name("pairs.csv")
    path.write_text("Pair ID,Flickr30kID,sentence2\nx,100.JPG,B.\n")
    assert [(pair.id, pair.premise.image) for pair in read_pairs(path)] == [("x", "flickr/100.jpg")]
    with pytest.raises(ClipVQAError, match="--premise image"):
        read_pairs(path, "text")
