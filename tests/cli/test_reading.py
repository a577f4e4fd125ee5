"""Tables as people save them."""

import argparse
import bz2
import gzip
import lzma
import re
import zipfile

import pandas as pd
import pytest

from arraywood.cli import _layout
from arraywood.cli._comparison import split_table
from arraywood.cli._errors import InputError
from arraywood.cli._table import load_table
from tests.helpers import DATA

CLEAN = (DATA / "penguins.csv").read_text()
LINES = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")


def read(path, target="species", **options):
    defaults = {
        "drop": [],
        "text": [],
        "encoding": "utf-8",
        "decimal": None,
        "dates": None,
        "missing": [],
        "sheet": None,
    }
    return load_table(argparse.Namespace(file=path, target=target, **defaults | options))


@pytest.fixture
def table(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / name, **options)

    return write_and_read


def assert_is_penguins(found):
    expected = pd.read_csv(DATA / "penguins.csv")
    assert found.target.tolist() == expected.pop("species").tolist()
    assert found.text_columns == ["island", "sex"]
    assert list(found.features) == list(expected)
    for name, column in expected.items():
        assert found.features[name].dropna().tolist() == column.dropna().tolist()
        assert found.features[name].isna().tolist() == column.isna().tolist()


VARIANTS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands": re.sub(r",([2-6])(\d{3}),", r',"\1,\2",', CLEAN),
    "German thousands": re.sub(r";([2-6])(\d{3});", r";\1.\2;", SEMICOLONS.replace(".", ",")),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n\n" + CLEAN.replace("\nGentoo", "\n\n,,,,,,,\n  \nGentoo"),
    "title": "Penguins, by species\nSource: Palmer Station\n\n" + CLEAN,
    "padded title": "Species;;;;;;;\n;;;;;;;\n" + SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "target in capitals": CLEAN.replace("species", "SPECIES"),
    "one label in another case": CLEAN.replace("Gentoo", "GENTOO", 1),
    "byte-order mark and a quoted title": '\ufeff"Penguins, 2024"\n' + CLEAN,
    "spaces after quotes": CLEAN.replace("Dream", '"Dream" '),
    "a late trailing separator": CLEAN.rstrip() + ",\n",
    "the header again": CLEAN.replace("\nGentoo", "\n" + CLEAN.splitlines()[0] + "\nGentoo", 1),
    "question marks for NA": CLEAN.replace("NA", "?"),
    "one label in wide letters": CLEAN.replace("Adelie", "\uff21\uff44\uff45\uff4c\uff49\uff45", 1),
    "empty cells for NA": CLEAN.replace("NA", ""),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_as_the_clean_file(table, name):
    assert_is_penguins(table(VARIANTS[name]))


def test_compressed_files(table, tmp_path):
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        assert_is_penguins(table(module.compress(SEMICOLONS.encode()), f"table.csv.{suffix}"))
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert_is_penguins(read(tmp_path / "table.zip"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(table, encoding):
    content = ("Pingüinos\n" + CLEAN).encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        table(content)
    assert_is_penguins(table(content, encoding=encoding))


def test_ambiguous_numbers_need_the_mark(table):
    content = "x;y\n1.234;a\n950;a\n2.500;b\n7;b\n"
    with pytest.raises(InputError, match=r"Column 'x', row 2: '1.234' could .* --decimal"):
        table(content, target="y")
    assert table(content, target="y", decimal=",").features["x"].tolist() == [1234, 950, 2500, 7]
    assert table(content, target="y", decimal=".").features["x"].tolist() == [1.234, 950, 2.5, 7]


def test_unlabelled_rows_and_identifiers_are_accounted_for(table):
    lines = CLEAN.replace("Adelie", "", 3).splitlines()
    rows = [f"P{index},{index},{line}" for index, line in enumerate(lines[1:])]
    found = table("\n".join(["tag,n," + lines[0], *rows]), drop=["YEAR,sex"])
    assert (len(found.target), found.n_unlabelled, found.dropped) == (341, 3, ["sex", "year"])
    assert "tag" not in found.features
    assert [note.split(" (")[0] for note in found.notes] == ["tag is ID-like", "n is ID-like"]


def test_numbers_can_be_read_as_text(table):
    assert "year" in table(CLEAN.replace("2009", "2009+"), text=["year"]).text_columns


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("39.5", "39.5?", 1), {}, r"Column 'bill_length_mm', row 3: '39.5\?'"),
        (CLEAN.replace("39.5", "inf", 1), {}, "'bill_length_mm' contains infinity, in row 3"),
        (CLEAN, {"target": "kind"}, "no column kind. The columns are species, island"),
        (CLEAN, {"target": None}, "--target: species, island"),
        (CLEAN.replace("39.5", "39.5%", 1), {}, "'39.5%' has another unit than '39.1'"),
        ("p,species\n$1,a\n\u20ac2,b\n", {}, "another unit"),
        ("".join(LINES[1:11] + LINES[:11]), {}, "10 rows above it look like data"),
        ("n,x\n1,a\n2,a\n3,b\n4,b\n", {"target": "n"}, "ID-like"),
        (gzip.compress(CLEAN.encode()), {}, "is a compressed file"),
        (b"PK\x03\x04", {"name": "book.xlsx"}, "Cannot read"),
        (CLEAN, {"drop": ["species"]}, "names the target"),
        (CLEAN, {"encoding": "klingon"}, "not a known text encoding"),
        (re.sub("Gentoo|Chinstrap", "Adelie", CLEAN), {}, "only one class"),
        ("species,x\na,1\nb,1\nc,2\nd,2\n", {}, "ID-like"),
        (CLEAN.replace("year", "species"), {}, "repeats: species"),
        (CLEAN.replace("39.5,", "", 1), {}, "Row 3 has 7 cell"),
        (CLEAN.replace("39.5", "39,5", 1), {}, "Row 3 has 9 cell"),
        (CLEAN + "Exported by hand\n", {}, "Row 346 has 1 cell"),
        (CLEAN.splitlines()[0], {}, "no rows"),
        ("", {}, "empty"),
        (CLEAN.replace(",2009", ',"2009', 1), {}, "Row 102 opens a quotation mark"),
        (CLEAN, {"encoding": "hex"}, "not a known text encoding"),
        ('p,w,species\n"1,2",1.125,a\n"2,3",2.250,b\n', {}, "Column 'w', row 2: .* --decimal"),
        ("a\nb\n", {}, "only one column"),
        (gzip.compress(CLEAN.encode())[:500], {"name": "cut.csv.gz"}, "Cannot read"),
        (CLEAN, {"name": "book.xlsx"}, "named like a workbook, but is not one"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_faults_are_named(table, content, options, message):
    with pytest.raises(InputError, match=message):
        table(content, **options)


def test_limit_on_rows(table, monkeypatch):
    monkeypatch.setattr(_layout, "MAX_ROWS", 344)
    assert_is_penguins(table(CLEAN))
    monkeypatch.setattr(_layout, "MAX_ROWS", 343)
    with pytest.raises(InputError, match="more than 343 rows"):
        table(CLEAN)


def test_cells_that_look_like_something_else(table):
    found = table("x,note,y\n" + '1,"p;q\nr;s",NA\n2,"p;q",EU\n' * 2, target="y", text=["y"])
    assert found.target.tolist() == ["NA", "EU"] * 2
    assert found.features["note"].iloc[0] == "p;q\nr;s"
    assert table("x,y\n" + "1,01\n2,1\n" * 2, target="y").target.nunique() == 2
    assert (
        table("x,y\n" + "1,caf\u00e9\n2,cafe\u0301\n3,tea\n" * 2, target="y").target.nunique() == 2
    )


def test_parquet(tmp_path):
    frame = pd.read_csv(DATA / "penguins.csv").astype({"sex": "category", "body_mass_g": "Int64"})
    for each in frame, frame.set_index("island"):
        each.to_parquet(tmp_path / "table.parquet")
        assert_is_penguins(read(tmp_path / "table.parquet"))


def test_workbooks(tmp_path):
    frame = pd.read_csv(DATA / "penguins.csv")
    with pd.ExcelWriter(tmp_path / "book.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Palmer Station"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="All", index=False, startrow=2, startcol=1)
        book.sheets["All"]["A1"] = "Penguins"
        frame[::2].to_excel(book, sheet_name="Half", index=False)
    assert_is_penguins(found := read(tmp_path / "book.xlsx"))
    assert found.layout_notes[0].startswith("Read the sheet All, and not Notes, Half")
    assert len(read(tmp_path / "book.xlsx", sheet="half").target) == 172
    with pytest.raises(InputError, match="the sheets are Notes, All, Half"):
        read(tmp_path / "book.xlsx", sheet="Other")
    with pytest.raises(InputError, match="is a workbook, not a text table"):
        read((tmp_path / "book.xlsx").rename(tmp_path / "book.csv"))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["($300.00)", "$1,200.50", "$(5)", "-$2"], [-300, 1200.5, -5, -2]),
        (["\u20b9100", "\u20b91,23,456", "12,34,567.5", "7"], [100, 123456, 1234567.5, 7]),
        (["5%", "0", "12.5 %", "100%"], [5, 0, 12.5, 100]),
    ],
)
def test_amounts(table, cells, numbers):
    rows = [f'"{cell}",{label}' for cell, label in zip(cells, "aabb", strict=True)]
    assert table("\n".join(["x,y", *rows]), target="y").features["x"].tolist() == numbers


def test_nothing_is_dropped_or_retyped_without_a_word(table):
    rows = [
        f"{row % 4} kg,0{row % 3},{-999 if row == 0 else row % 5},{'ab'[row % 2]}"
        for row in range(12)
    ]
    header = "mass,zip,x,y"
    found = table(
        "\n".join(["Title", header, *rows, header, "1 kg,01,?,a"]), target="y", missing=["-999"]
    )
    assert found.features["x"].isna().sum() == 2
    assert found.text_columns == ["zip"]
    said = " ".join(found.notes + found.layout_notes)
    for words in (
        "above the header",
        "repeat the header",
        "'-999' (1)",
        "'?' (1)",
    ):
        assert words in said


def test_which_targets_are_quantities(table):
    assert table(CLEAN, target="bill_depth_mm").is_regression
    assert table(CLEAN, target="flipper_length_mm").is_regression
    assert not table(CLEAN, target="year").is_regression
    assert not table(CLEAN, target="flipper_length_mm", text=["flipper_length_mm"]).is_regression


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_stored_number_keeps_its_value_beside_decimal_commas(tmp_path, name, decimal):
    frame = pd.DataFrame({"price": ["1,5", "2,25"] * 2, "y": [1.125, -2.375, 0.005, 1.5e-7]})
    (frame.to_excel if name.endswith("xlsx") else frame.to_parquet)(tmp_path / name, index=False)
    found = read(tmp_path / name, "y", decimal=decimal)
    assert found.target.tolist() == frame.y.tolist()
    assert found.features.price.tolist() == [1.5, 2.25] * 2


def test_a_parquet_index_may_also_be_a_column(tmp_path):
    frame = pd.read_csv(DATA / "penguins.csv").set_index("island", drop=False)
    frame.to_parquet(tmp_path / "table.parquet")
    assert_is_penguins(read(tmp_path / "table.parquet"))


def test_a_last_row_of_totals_is_skipped(table):
    found = table(CLEAN + "Total,,15021,5866,68713,1437000,,\n")
    assert_is_penguins(found)
    assert "Skipped row 346, which holds totals." in found.layout_notes
    assert len(table("kind,species\n" + "part,a\ntotal,b\n" * 3).target) == 6


def test_distinct_dates_are_kept_and_counted_in_seconds(table):
    days = pd.date_range("2020", periods=40)
    found = table("day,species\n" + "".join(f"{day:%Y-%m-%d},{day.month}\n" for day in days))
    split = split_table(found, 0)
    seconds = (pd.to_datetime(split.raw_train.day) - pd.Timestamp(0)).dt.total_seconds()
    assert split.X_train.day.tolist() == seconds.tolist()


def dated(days, spelling):
    return "day;species\n" + "".join(f"{day:{spelling}};{day.month}\n" for day in days) + ";1\n"


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"])
def test_dates_with_the_year_last_are_read_where_the_column_shows_their_order(table, spelling):
    days = pd.date_range("2020", periods=40)
    found, clean = (table(dated(days, each)) for each in (spelling, "%Y-%m-%d"))
    assert split_table(found, 0).X_train.equals(split_table(clean, 0).X_train)
    assert found.notes == clean.notes


def test_ambiguous_dates_need_their_order(table):
    days = pd.date_range("2020", periods=6, freq="MS").repeat(3)
    with pytest.raises(InputError, match=r"'day', row 5: '01/02/2020' does not show.*--dates"):
        table(dated(days, "%d/%m/%Y"))
    found, clean = table(dated(days, "%d/%m/%Y"), dates="dmy"), table(dated(days, "%Y-%m-%d"))
    assert found.features.equals(clean.features)


def test_a_target_of_money_is_a_quantity(table):
    found = table("x,y\n" + "".join(f'{n},"R${n},000"\n' for n in range(1, 40, 2)), target="y")
    assert found.target.tolist() == list(range(1000, 40_000, 2000))


def test_a_last_column_without_a_name(table):
    found = table("x,y,\n" + "1,a,5\n2,b,6\n" * 2, target="y")
    assert found.features.to_dict("list") == {"x": [1, 2] * 2, "unnamed 3": [5, 6] * 2}


def test_an_archive_of_two_tables_names_both(tmp_path):
    with zipfile.ZipFile(tmp_path / "tables.zip", "w") as archive:
        archive.writestr("train.csv", CLEAN)
        archive.writestr("test.csv", CLEAN)
    with pytest.raises(InputError, match=r"holds train\.csv, test\.csv"):
        read(tmp_path / "tables.zip")


def test_a_hidden_sheet_is_passed_over_and_an_impossible_date_is_named(tmp_path):
    frame, path = pd.read_csv(DATA / "penguins.csv"), tmp_path / "book.xlsx"
    for has_bad_date in False, True:
        with pd.ExcelWriter(path, engine="openpyxl") as book:
            frame[::2].to_excel(book, sheet_name="Old", index=False)
            frame.to_excel(book, sheet_name="New", index=False)
            book.book.active, book.sheets["Old"].sheet_state = 1, "hidden"
            if has_bad_date:
                book.sheets["New"]["H2"], book.sheets["New"]["H2"].number_format = (
                    -1e12,
                    "yyyy-mm-dd",
                )
        if not has_bad_date:
            assert_is_penguins(read(path))
    with pytest.raises(InputError, match="Cannot read"):
        read(path)


def test_a_header_that_repeats_a_name(table):
    content = "Why?,Why? (2),Why?,Why?,y\n" + "1,2,3,4,a\n5,6,7,8,b\n" * 2
    found = table(content, target="y")
    assert found.features.iloc[0].to_dict() == {
        "Why?": 1,
        "Why? (2)": 2,
        "Why? (3)": 3,
        "Why? (4)": 4,
    }
    assert found.layout_notes == ["The header repeats Why?; a number tells the columns apart."]
    assert list(table(content, target="y", drop=["Why? (3)"]).features)[-2:] == [
        "Why? (2)",
        "Why? (4)",
    ]


def test_rows_that_lack_their_empty_last_cells(table):
    frame = pd.read_csv(DATA / "penguins.csv")
    whole = frame[["species", "island", "year", "body_mass_g", "sex"]].to_csv(index=False)
    whole = whole.replace("\r", "")
    found = table(re.sub(",+\n", "\n", whole))
    assert found.features.equals(table(whole).features)
    assert found.layout_notes == ["11 row(s), such as row 5, lack their last cells."]
