"""`--precision auto` keeps to the precision of a folder's index."""

import shutil

import pytest
import torch
from conftest import QUESTION, python

from clipvqa import Item, Pipeline, find, tune
from clipvqa.encoders.device import has_onednn
from clipvqa.store.index import list_indexes

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="int8 is for x86.")


@pytest.fixture
def make(models, swatches, tmp_path):
    """Pipelines whose cache has an index of `rounded` in int8, and one of its copy `exact` in fp32."""

    def pipeline(precision="auto"):
        return Pipeline(model=models["siglip"], device="cpu", precision=precision, cache_dir=tmp_path / "cache")

    for name, precision in (("rounded", "int8"), ("exact", "fp32")):
        (tmp_path / name).mkdir()
        for path, _ in swatches[:4]:
            shutil.copy(path, tmp_path / name)
        list(pipeline(precision).scan(tmp_path / name, [Item("", **QUESTION)]))
    return pipeline


def test_each_folder_keeps_its_precision_for_old_photos_and_new(make, swatches, tmp_path):
    found, asked = {}, [Item("", **QUESTION)]
    for name, precision in (("rounded", "int8"), ("exact", "fp32")):
        shutil.copy(swatches[4][0], folder := tmp_path / name)
        paths = sorted(folder.iterdir())
        singles = [make().answer(path, **QUESTION).confidence for path in paths]
        for photos in (folder, list(map(str, paths))):
            assert [own.confidence for (own,) in make().scan(photos, asked)] == pytest.approx(singles, abs=1e-5)
        found[name] = make().embed_images(paths)
        assert (found[name] == make(precision).embed_images(paths)).all()
        assert [own.image for own in find(folder, like=paths[2], count=1, pipeline=make())] == [str(paths[2])]
    assert (found["rounded"] != found["exact"]).any(1).all()
    indexes = list_indexes(make().recipe.embedder.cache.indexes)
    assert sorted((own.precision, own.photos) for own in indexes) == [("fp32", 5), ("int8", 5)]


def test_a_subfolder_takes_the_precision_around_it_and_floats_win_where_there_are_both(make, tmp_path):
    assert make().recipe.embedder.photos.of_folder(tmp_path / "rounded" / "inner").precision == "int8"
    list(make("fp32").scan(tmp_path / "rounded", [Item("", **QUESTION)]))
    assert make().recipe.embedder.photos.of_folder(tmp_path / "rounded").precision == "fp32"


def test_a_tower_is_tuned_on_a_folder_in_int8(make, swatches, tmp_path):
    labelled = [(Item(shutil.copy(path, tmp_path / "rounded"), **QUESTION), color) for path, color in swatches[:12]]
    tune(labelled, tmp_path / "a", pipeline=make(), method="binor", epochs=1, force=True)
    tuned = make().with_adapter(tmp_path / "a")
    assert tuned.adapters.embedders([labelled[0][0]])[0].photos.of_folder(tmp_path / "rounded").precision != "int8"


def test_a_warm_scan_of_a_folder_in_int8_imports_no_torch(make, models, tmp_path):
    list(make().scan(tmp_path / "rounded", [Item("", **QUESTION)]))
    code = (
        "import sys; from clipvqa import Item, Pipeline; model, cache, folder = sys.argv[1:]\n"
        f"rows = Pipeline(model=model, device='cpu', cache_dir=cache).scan(folder, [Item('', **{QUESTION})])\n"
        "print(len(list(rows)), 'torch' in sys.modules)"
    )
    assert python("-c", code, models["siglip"], tmp_path / "cache", tmp_path / "rounded").stdout == "4 False\n"
