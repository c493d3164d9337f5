"""Workbooks as other programs save them, and small ones that stand for huge ones."""

import tracemalloc
import zipfile

import openpyxl
import pytest

from clipvqa import ClipVQAError
from clipvqa.tables.items import read_labelled
from clipvqa.tables.reading import rows_of

SPACE = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
KINDS = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def row(*cells):
    """A number stands for that shared string."""
    inline, shared = '<c t="inlineStr"><is><t>{}</t></is></c>', '<c t="s"><v>{}</v></c>'
    return (
        "<row>"
        + "".join(c if str(c)[0] == "<" else (inline, shared)[type(c) is int].format(c) for c in cells)
        + "</row>"
    )


TABLE = row("image", "question", "answer") + row("a.jpg", "What?", "cat")


def book(path, rows=TABLE, merged=(), strings="", sheets=1, before="", packing=zipfile.ZIP_DEFLATED):
    def links(**targets):
        each = (f'<Relationship Id="{kind}" Type="{LINKS}/{kind}" Target="{to}"/>' for kind, to in targets.items())
        return f'<Relationships xmlns="{LINKS.replace("officeDocument", "package")}">{"".join(each)}</Relationships>'

    ranges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    listed = '<sheet name="S" sheetId="1" r:id="worksheet"/>' * sheets
    parts = {
        "[Content_Types].xml": f'<Types><Override PartName="/xl/workbook.xml" ContentType="{KINDS}.sheet.main+xml"/>'
        f'<Override PartName="/xl/strings.xml" ContentType="{KINDS}.sharedStrings+xml"/></Types>',
        "_rels/.rels": links(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": links(worksheet="worksheets/s.xml", sharedStrings="/xl/strings.xml"),
        "xl/workbook.xml": f'<workbook {SPACE} xmlns:r="{LINKS}"><sheets>{listed}</sheets></workbook>',
        "xl/strings.xml": f"{before}<sst {SPACE}>{strings}</sst>",
        "xl/worksheets/s.xml": f"<worksheet {SPACE}><sheetData>{rows}</sheetData>"
        f"<mergeCells>{ranges}</mergeCells></worksheet>",
    }
    with zipfile.ZipFile(path, "w", packing) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


def with_peak(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "shape",
    [
        {"rows": TABLE + '<row r="1048576"><c r="C1048576" s="0"/></row>', "merged": ["A5:B5"]},
        {"rows": TABLE + '<row r="1048576"><c r="XFD1048576" s="0"/></row>', "merged": ["A5:B5"]},
        {"rows": TABLE + '<row><c r="XFD3" s="0"/></row>' * 2000},
        {"merged": ["C2:XFD1048576"]},
    ],
)
def test_empty_cells_cost_nothing(tmp_path, shape):
    path = book(tmp_path / "t.xlsx", **shape)
    ((item, label),), peak = with_peak(lambda: read_labelled(path))
    assert (item.image, label.answers, peak < 5e6) == ("a.jpg", ("cat",), True)


LONG = f"<si><t>{'a' * 30_000}</t></si>"


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"rows": TABLE + "<row/>" * 350_000}, "unpacks"),
        ({"strings": "<si/>" * 400_000}, "unpacks"),
        ({"strings": LONG, "rows": TABLE + row(0, 0, 0) * 5000}, "unpacks"),
        ({"rows": TABLE + row("a.jpg") * 1000, "merged": ["C2:C1048576"] * 1000}, "unpacks"),
        ({"rows": row("image", *(f"Is it {n}?" for n in range(300))) + row("a.jpg") * 1000}, "unpacks"),
        ({"rows": TABLE + " " * 100_000, "sheets": 1000}, "unpacks"),
        ({"strings": f"<si><t>{'a' * 500_000}</t></si>"}, "32,767 characters"),
        ({"before": f'<!DOCTYPE sst [<!ENTITY a "{"a" * 1000}">]>'}, "document type"),
        ({"packing": zipfile.ZIP_BZIP2}, "not packed as a workbook"),
    ],
)
def test_a_small_workbook_that_stands_for_a_huge_one_is_refused(tmp_path, shape, cause):
    path = book(tmp_path / "t.xlsx", **shape)

    def refuse():
        with pytest.raises(ClipVQAError, match=cause):
            read_labelled(path)

    assert path.stat().st_size < 5120
    assert with_peak(refuse)[1] < 10e6


def test_a_large_sheet_is_held_once(tmp_path):
    texts = [f"{n} {'lorem ipsum ' * 200}{hash(str(n))}" for n in range(2500)]
    rows = row("image", "question") + "".join(row(f"{n}.jpg", text) for n, text in enumerate(texts))
    path = book(tmp_path / "t.xlsx", rows)
    count, peak = with_peak(lambda: sum(1 for _ in rows_of(path, ["question"])))
    assert count == 2500
    assert peak < 2.2 * sum(map(len, texts))


def test_strings_in_runs_and_formulas_with_their_values(tmp_path):
    strings = "<si><r><t>a_x005F_x0012_</t></r><r><t>.jpg</t></r><rPh><t>hint</t></rPh></si>"
    cells = ['<c t="str"><f>A1</f><v>cat</v></c>', '<c t="str"><f>""</f><v></v></c>', "<c><f>1+1</f><v>2</v></c>"]
    rows = row("image", "question", "answer") + "".join(row(0, "What?", cell) for cell in cells)
    found = read_labelled(book(tmp_path / "t.xlsx", rows, strings=strings))
    assert [(item.image, label.answers) for item, label in found] == [
        ("a_x0012_.jpg", a) for a in [("cat",), (), ("2",)]
    ]


def test_a_hidden_sheet_and_a_total_without_its_value_are_passed_over(tmp_path):
    saved = openpyxl.Workbook()
    for sheet, name in ((saved.active, "old.jpg"), (saved.create_sheet(), "new.jpg")):
        for cells in (["image", "How many are there?"], [name, 2], ["Total", "=SUM(B2:B2)"]):
            sheet.append(cells)
    saved.worksheets[0].sheet_state, saved.active = "hidden", 1
    saved.save(tmp_path / "t.xlsx")
    assert [item.image for item, _ in read_labelled(tmp_path / "t.xlsx")] == ["new.jpg"]
