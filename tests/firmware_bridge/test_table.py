import pytest

from firmware_bridge.errors import InputError
from firmware_bridge.tables.sheet import Sheet
from firmware_bridge.tables.table import read_recordings, read_table

CLEAN = "file,label,rpm,teeth,note\nsub/a.npy,inner_race,1797.5,32:80,x\n"


def read(tmp_path, text):
    (tmp_path / "data.csv").write_bytes(text.encode())
    return read_table(tmp_path / "data.csv")


def test_a_row_is_typed_and_keeps_its_cells(tmp_path):
    (row,) = read(tmp_path, CLEAN)
    assert row.entry.file == tmp_path / "sub/a.npy"
    assert (row.entry.rpm, row.entry.teeth, row.cells["note"]) == (1797.5, (32, 80), "x")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "File ; Label;RPM;Teeth\nsub\\a.npy; Inner race ;1797,5;32:80\n;;;\n",
        "Recordings of line 3\n\n" + CLEAN.replace(",", "\t"),
        '"file","label","rpm","teeth",\n"sub/a.npy","inner_race","1797.5","32:80",\n',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    assert [row.entry for row in read(tmp_path, text)] == [read(tmp_path, CLEAN)[0].entry]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,label\na,b\n", "no 'file' column"),
        ("file,label\n", "lists no recordings"),
        ("file,rpm\na.npy,fast\n", "line 2: rpm"),
        ('file,rpm\na.npy,"1,797"\n', "thousands separator"),
        ("file,rpm\na.npy,1,797\n", "more cells"),
        ("file,bearings\na.npy,6205\n", "meant to be 'bearing'"),
        ("file,unit\na.npy,m/ss2\n", "line 2: unit: 'm/ss2' is none of g, mg"),
        ("file,rpm,RPM\na.npy,1,2\n", "two columns"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_folder_with_a_sub_folder_per_label_is_a_table(tmp_path):
    for name in (
        "Healthy/a.wav",
        "ball/b.wav",
        "ball/notes.pdf",
        "ball/._b.wav",
        "ball/b.json",
        "cage/c.xlsx",
        "cage/~$c.xlsx",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = {row.cells["file"]: row.entry.label for row in read_table(tmp_path)}
    assert found == {"Healthy/a.wav": "healthy", "ball/b.wav": "ball", "cage/c.xlsx": "cage"}


def test_a_unit_column_counts_unless_it_names_machines(tmp_path):
    rows = read(tmp_path, "file,unit\na.npy,m/s^2\nb.npy,\n")
    assert [row.entry.unit for row in rows] == ["m/s²", None]
    (row,) = read(tmp_path, "file,Unit\na.npy,Pump 3\n")
    assert (row.entry.unit, row.cells["unit"]) == (None, "Pump 3")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_encoding_that_excel_offers_gives_the_same_text(tmp_path, encoding):
    (tmp_path / "data.csv").write_text("file;label\nGröße.npy;40°\n", encoding)
    (row,) = read_table(tmp_path / "data.csv")
    assert (row.entry.file.name, row.entry.label) == ("Größe.npy", "40°")


def test_a_folder_of_snapshots_counts_as_its_files(tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("acc_10.csv", "acc_9.csv", "temp_1.csv"):
        (tmp_path / "run" / name).touch()
    (tmp_path / "data.csv").write_text("file,label\nrun,ball\n")
    found = [(row.cells["file"], row.entry.label) for row in read_recordings(tmp_path / "data.csv")]
    assert found == [("run/acc_9.csv", "ball"), ("run/acc_10.csv", "ball")]


def test_an_oversized_table_is_refused_unread(tmp_path):
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / "data.csv")


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"])
def test_written_text_is_no_formula_and_reads_back(tmp_path, formula):
    sheet = Sheet(tmp_path / "data.csv")
    sheet.append({"file": "a.npy", "note": formula, "load_pct": -5.0})
    sheet.save()
    assert f"a.npy,'{formula},-5" in sheet.path.read_text()
    assert read_table(sheet.path)[0].cells["note"] == formula.strip()
