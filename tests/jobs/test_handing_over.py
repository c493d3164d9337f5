"""Keywords, boxes, times and the report, from results that are written by hand."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from conftest import read_rows, require, write_rows
from PIL import Image
from pycocotools.coco import COCO

from clipvqa import ClipVQAError, export
from clipvqa.photos.times import Period

ODD, HELMET, PEOPLE = "<b>&=1+1", "Is there a worker without a helmet?", "How many people are there?"
DARKTABLE = """<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="XMP Core 4.4.0-Exiv2">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:darktable="http://darktable.sf.net/" xmp:Rating="4" darktable:history_end="1">
   <dc:subject><rdf:Bag><rdf:li>Zoë</rdf:li><rdf:li>penguin</rdf:li></rdf:Bag></dc:subject>
   <darktable:history><rdf:Seq>
     <rdf:li darktable:num="0" darktable:operation="exposure" darktable:params="00008040"/>
   </rdf:Seq></darktable:history>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""


def tags_in(path):
    require(shutil.which("exiftool"), "ExifTool is not on the PATH.")
    (found,) = json.loads(subprocess.check_output(["exiftool", "-j", "-G1", "-XMP:all", "-EXIF:all", "-Warning", path]))
    return {name: value for name, value in found.items() if name != "SourceFile"}


def listed(tags, name="XMP-dc:Subject"):
    return sorted(found if isinstance(found := tags.get(name, []), list) else [found])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for n, name in enumerate(["a.jpg", "b.png", "c.bmp"]):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:0{n + 4}:30 12:00:00"
        pixels = np.random.default_rng(n).integers(0, 256, (60, 80, 3), np.uint8)
        Image.fromarray(pixels).save(f"photos/{name}", exif=exif.tobytes())
    return sorted(Path("photos").iterdir())


def tagged(folder, *yes):
    rows = [
        {"id": tag, "image": str(photo), "question": f"Is there a {thing}?", "answer": "yes" if tag in yes else "no"}
        for photo in folder
        for tag, thing in {"shark": "shark", "penguin": "penguin", ODD: "sign"}.items()
    ]
    return write_rows(Path("tags.jsonl"), rows)


def test_a_sidecar_loses_nothing_and_only_our_own_keywords_are_taken_back(folder):
    (sidecar := Path("photos/a.jpg.xmp")).write_text(DARKTABLE)
    before, originals = tags_in(sidecar), [photo.read_bytes() for photo in folder]
    assert export(tagged(folder, "shark", "penguin", ODD), xmp=True).sidecars == 3
    assert (
        listed(tags_in(sidecar)) == listed(tags_in(sidecar), "XMP-digiKam:TagsList") == [ODD, "Zoë", "penguin", "shark"]
    )
    assert listed(tags_in("photos/b.png.xmp"), "XMP-lr:HierarchicalSubject") == [ODD, "penguin", "shark"]
    assert export("tags.jsonl", xmp=True).sidecars == 0
    other = [{"id": "ice", "image": "photos/b.png", "question": "Is there ice?", "answer": "yes"}]
    export(write_rows(Path("other.jsonl"), [*other, other[0] | {"image": "photos/c.bmp", "answer": "no"}]), xmp=True)
    export(tagged(folder), xmp=True)
    after = tags_in(sidecar)
    assert {name: after[name] for name in before} == before and len(before) > 4
    assert listed(tags_in("photos/b.png.xmp")) == ["ice"]
    assert [photo.read_bytes() for photo in folder] == originals


@pytest.mark.parametrize("content", [DARKTABLE[:300], "<html/>", '<!DOCTYPE x [<!ENTITY a "b">]>' + DARKTABLE[39:]])
def test_a_damaged_sidecar_is_left_alone_and_named(cli, folder, content):
    Path("photos/a.jpg.xmp").write_text(content)
    run = cli("export", tagged(folder, "shark"), "--xmp")
    assert (run.status, "a.jpg.xmp" in run.err, Path("photos/a.jpg.xmp").read_text()) == (3, True, content)
    assert Path("photos/b.png.xmp").exists()


def test_a_new_sidecar_hides_no_keyword_of_the_photos_own(folder):
    Image.open(folder[0]).save(folder[0], xmp=DARKTABLE.encode())
    export(tagged(folder, "shark"), xmp=True)
    assert listed(tags_in("photos/a.jpg.xmp")) == ["Zoë", "penguin", "shark"]


def test_copies_carry_their_keywords_inside_and_a_later_export_updates_them(folder):
    Path("photos/b.png.xmp").write_text(DARKTABLE)
    files = {path: path.read_bytes() for path in Path("photos").iterdir()}
    assert export(tagged(folder, "shark", ODD), xmp=True, copy_to="out").copied == 3
    assert [listed(tags_in(f"out/{name}")) for name in ("a.jpg", "b.png", "c.bmp.xmp")] == [[ODD, "shark"]] * 3
    assert listed(tags_in("out/b.png.xmp")) == [ODD, "Zoë", "penguin", "shark"]
    assert tags_in("out/a.jpg")["ExifIFD:DateTimeOriginal"] == "2024:04:30 12:00:00"
    assert Path("out/a.jpg").read_bytes().endswith(files[folder[0]].partition(b"\xff\xda")[2])
    done = export(tagged(folder, "penguin"), xmp=True, copy_to="out")
    assert (done.failed, listed(tags_in("out/a.jpg"))) == ({}, ["penguin"])
    assert export("tags.jsonl", copy_to="out").present == 3
    assert {path: path.read_bytes() for path in Path("photos").iterdir()} == files
    Path("out/a.jpg").write_bytes(b"another's")
    assert list(export("tags.jsonl", xmp=True, copy_to="out").failed) == [str(folder[0].absolute())]
    assert Path("out/a.jpg").read_bytes() == b"another's"


def test_the_time_taken_filters_and_is_a_column(folder, caplog):
    export(tagged(folder), "out.jsonl", since="2024-05", until="2024-05-30", taken=True, wide=True)
    assert [(row["image"], row["taken"]) for row in read_rows(Path("out.jsonl"))] == [
        ("photos/b.png", "2024-05-30 12:00:00")
    ]
    assert "taken are left out: 1" in caplog.text
    assert len(export("out.jsonl", "again.csv").photos) == 1
    assert Period(until="2024").holds(["2024-12-31T23:59:59.900000", "2025-01-01T00:00:00", ""]) == [True, False, False]
    for since, until in (("31/05/2024", None), ("2024-13", None), ("2025", "2024")):
        with pytest.raises(ClipVQAError, match=since):
            Period(since, until)


@pytest.fixture
def site(folder):
    def person(x, meets):
        return {"name": "person", "box": [x, 5, x + 20, 55], "probability": 0.9, "meets": meets}

    rows = []
    for photo, count, answer in zip(folder, (10, 2, 2), ("yes", "yes", "no"), strict=True):
        common = {"image": str(photo), "confidence": 0.8}
        rows.append(
            common | {"question": HELMET, "answer": answer, "objects": [person(0, answer == "yes"), person(40, False)]}
        )
        rows.append(common | {"question": PEOPLE, "answer": str(count), "objects": [person(0, True), person(40, True)]})
    Path("labels.csv").write_text(f"image,question,answer\nphotos/b.png,{HELMET},no\n")
    return write_rows(Path("site.jsonl"), rows)


def test_boxes_open_in_pycocotools_and_a_label_clears_them(site):
    export(site, coco="boxes.json", labels="labels.csv")
    coco = COCO("boxes.json")
    (offender,) = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds(["person without a helmet"])))
    assert (offender["bbox"], coco.imgs[offender["image_id"]]) == (
        [0, 5, 20, 50],
        {"id": 1, "file_name": "a.jpg", "width": 80, "height": 60},
    )
    assert len(coco.getAnnIds(catIds=coco.getCatIds(["person"]))) == 6


def test_the_report_leads_with_findings_and_shows_each_match_with_its_boxes(site):
    export(site, "all.html", title="<Site> 7", labels="labels.csv")
    page = Path("all.html").read_text()
    order = ["&lt;Site&gt; 7", "Yes for 1 of 3 photos", "14 in all", "<th>2<td>2", "<th>10<td>1", "<th>Model"]
    assert sorted(order, key=page.index) == order
    export(site, "yes.html", where={HELMET: "yes"})
    write_rows(site, [row | {"objects": None} for row in read_rows(site)])
    export(site, "bare.html", where={HELMET: "yes"})
    boxed, bare = (re.findall(r'src="([^"]+)"', Path(name).read_text()) for name in ("yes.html", "bare.html"))
    assert len(boxed) == len(bare) == 2 and not set(boxed) & set(bare)


@pytest.mark.parametrize("wide", [True, False])
def test_counts_are_numbers_in_a_workbook(site, wide):
    export(site, "out.xlsx", wide=wide)
    header, *rows = openpyxl.load_workbook("out.xlsx").worksheets[0].values
    assert [row[header.index(PEOPLE if wide else "answer")] for row in rows if wide or PEOPLE in row] == [10, 2, 2]
    export("out.xlsx", "back.jsonl", wide=False)
    assert [row["answer"] for row in read_rows(Path("back.jsonl"))] == [row["answer"] for row in read_rows(site)]


def test_keywords_from_iptc_and_hierarchies_reach_every_list(folder):
    subprocess.run(
        ["exiftool", "-q", "-overwrite_original", "-IPTC:Keywords=Grandma", "-XMP:Rating=5", folder[0]], check=True
    )
    subprocess.run(["exiftool", "-q", "-XMP:HierarchicalSubject=People|Zoe", "-o", "photos/b.png.xmp"], check=True)
    export(tagged(folder, "shark"), xmp=True)
    assert (listed(found := tags_in("photos/a.jpg.xmp")), found["XMP-xmp:Rating"]) == (["Grandma", "shark"], 5)
    assert listed(found := tags_in("photos/b.png.xmp"), "XMP-digiKam:TagsList") == ["People/Zoe", "shark"]
    assert listed(found) == ["Zoe", "shark"]


def test_a_keyword_goes_from_a_photo_that_no_longer_matches_unless_the_user_filed_it(folder):
    for copy_to in (None, "out"):
        export(tagged(folder, "shark"), xmp=True, where={"shark": "yes"}, copy_to=copy_to)
    subprocess.run(
        ["exiftool", "-q", "-overwrite_original", "-HierarchicalSubject=Sea|shark", "photos/b.png.xmp"], check=True
    )
    export(tagged(folder, "penguin"), xmp=True, where={"shark": "yes"})
    assert [listed(tags_in(f"photos/{name}.xmp")) for name in ("a.jpg", "b.png")] == [[], ["shark"]]


def test_a_tiff_with_xmp_takes_keywords_and_a_copy_keeps_its_time(folder):
    Image.open(folder[0]).save(tiff := Path("photos/d.tif"), tiffinfo={700: DARKTABLE.encode()})
    os.utime(tiff, (1e9, 1e9))
    assert export(tagged([folder[0], tiff], "shark"), xmp=True, copy_to="out").failed == {}
    assert (listed(tags_in("out/d.tif")), Path("out/d.tif").stat().st_mtime) == (["Zoë", "penguin", "shark"], 1e9)
    export(tagged([folder[0], tiff]), xmp=True, where={"shark": "yes"}, copy_to="out")
    assert listed(tags_in("out/d.tif")) == ["Zoë", "penguin"]
