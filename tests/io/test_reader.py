import datetime
import decimal
import gzip
import io
import pickle
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import gbnx
from gbnx.io.tables import reader

pytestmark = pytest.mark.filterwarnings("error")

BASE_CSV = "âge,weight,sex\n31,70.5,f\n45,-1234.25,m\n52,,f\n28,64,m\n"
CLEAN = pd.DataFrame(
    {"âge": [31, 45, 52, 28], "weight": [70.5, -1234.25, np.nan, 64], "sex": list("fmfm")}
)
HEADER, *ROWS = BASE_CSV.splitlines()
EUROPEAN = BASE_CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return gbnx.read_table(path, **options)

    return read_content


def join_lines(*parts):
    return "\n".join(parts) + "\n"


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


SAME_TABLE = {
    "default": BASE_CSV,
    "byte-order mark": BASE_CSV.encode("utf-8-sig"),
    "Excel's Unicode text": BASE_CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": BASE_CSV.encode("utf-16-le"),
    "Ctrl-Z after the last line": BASE_CSV + "\x1a",
    "Ctrl-Z after the last cell": BASE_CSV.rstrip() + "\x1a",
    "decomposed accent": BASE_CSV.replace("â", "a\u0302"),
    "old Mac": BASE_CSV.replace("\n", "\r"),
    "no last line end": BASE_CSV.rstrip(),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": BASE_CSV.replace("70.5", '"70,5"').replace("-1234.25", '"-1234,25"'),
    "thousands commas": BASE_CSV.replace("-1234.25", '"-1,234.25"'),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "typographic minus": BASE_CSV.replace("-", "−"),
    "bars": BASE_CSV.replace(",", "|"),
    "aligned": BASE_CSV.replace(",,", ",NA,").replace(",", "   "),
    "padded": BASE_CSV.replace(",", " , "),
    "padded quotes": BASE_CSV.replace(",f", ', "f"').replace(",sex", ', "sex"'),
    "hint for Excel": "sep=;\n" + EUROPEAN,
    "title": "Visits in May, by hand\n\n" + BASE_CSV,
    "padded title": "Visits;;\n;;\n" + EUROPEAN,
    "export details": "# Exported on 2 May\nPatients:,4\n" + BASE_CSV,
    "empty rows": join_lines(HEADER, "", ROWS[0], ",,", "  ", *ROWS[1:], ",,", ""),
    "last separator": BASE_CSV.replace("\n", ",\n"),
    "last separator of rows": join_lines(HEADER, *(row + "," for row in ROWS)),
    "last separator of names": join_lines(HEADER + ",", *ROWS),
    "index of pandas": CLEAN.to_csv(),
    "index of pandas, twice": pd.read_csv(io.StringIO(CLEAN.to_csv())).to_csv(index=False),
    "write.csv of R": join_lines('"",' + HEADER, *(f'"{i + 1}",{r}' for i, r in enumerate(ROWS))),
    "write.table of R": join_lines(HEADER, *(f'"{i + 1}",{r}' for i, r in enumerate(ROWS)))
    .replace(",,", ",NA,")
    .replace(",", " "),
} | {
    f"missing as {mark}": BASE_CSV.replace(",,", f",{mark},")
    for mark in ["NA", "n/a", "NaN", "NULL", "None", "*", "?", ".", "-", "#N/A", " ", '""']
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_format_variants_give_the_same_table(read_content, content):
    assert_frame_equal(read_content(content), CLEAN)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (join_lines(HEADER, "years,kg/m2,", *ROWS), "Line 2 is a row of units"),
        (join_lines("Study", HEADER, "years,kg,", *ROWS), "Line 3 is a row of units"),
        (join_lines(HEADER, "-,-,-", *ROWS), "Line 2 is a row of units"),
        (join_lines(HEADER, "-,$,", *ROWS), "Line 2 is a row of units"),
        (join_lines(HEADER, "mm,mm,", *ROWS), "Line 2 is a row of units"),
        (BASE_CSV + "Total,-1099.75,\n", "Line 6 was left out"),
        (BASE_CSV + "\nSource: the clinic,,\n", "Line 7 is a footnote"),
        (BASE_CSV + "Source: the clinic\n", "Line 6 is a footnote"),
    ],
)
def test_skipped_rows_issue_a_warning(read_content, content, warning):
    with pytest.warns(gbnx.GbnxWarning, match=warning):
        assert_frame_equal(read_content(content), CLEAN)


def test_unlabeled_totals_are_skipped(read_content):
    data = pd.DataFrame(np.random.default_rng(0).uniform(size=(9, 2)).round(2), columns=["a", "b"])
    with pytest.warns(gbnx.GbnxWarning, match="Line 11 was left out, as a summary"):
        assert_frame_equal(
            read_content(data.to_csv(index=False) + "{},{}".format(*data.sum())), data
        )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("body weight\n1\n2\n", {"body weight": [1, 2]}),
        ("Title\na,b\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("a;b\n1.234;0,5\n2.500;1\n", {"a": [1234, 2500], "b": [0.5, 1]}),
        ("a;b\n1.234,5;1\n0,5;2\n", {"a": [1234.5, 0.5], "b": [1, 2]}),
        ("a;b\n1.234;0.5\n2.500;1\n", {"a": [1.234, 2.5], "b": [0.5, 1]}),
        ("a,b\n1.234,1\n2.500,2\n", {"a": [1.234, 2.5], "b": [1, 2]}),
        ("a, mm;b\n1,5;2\n2,5;3\n", {"a, mm": [1.5, 2.5], "b": [2, 3]}),
        ("a,b\n5%,$1.50\n12.5%,$2\n", {"a": [5, 12.5], "b": [1.5, 2]}),
        ("a,b\nTRUE,true\nFALSE,\n", {"a": [True, False], "b": [1, np.nan]}),
        ("a,b\nnone,+\nmild,-\n", {"a": ["none", "mild"], "b": ["+", "-"]}),
        ("0,1\n0.5,1\n2,3\n", {"0": [0.5, 2], "1": [1, 3]}),
        ("id,2019,2021\n7,1,2\n8,3,4\n", {"id": [7, 8], "2019": [1, 3], "2021": [2, 4]}),
        ("a,,c\n1,2,3\n4,5,6\n", {"a": [1, 4], "column 2": [2, 5], "c": [3, 6]}),
        ('a,b\n1,"x\ny"\n2,5" nail\n', {"a": [1, 2], "b": ["x\ny", '5" nail']}),
        (
            "g,x\ngood,1\naverage,2\naverage,3\n",
            {"g": ["good", "average", "average"], "x": [1, 2, 3]},
        ),
        ("g,x\nlow,1\nhigh,2\nmax,3\n", {"g": ["low", "high", "max"], "x": [1, 2, 3]}),
        ("a,b\nAl B,1\nCy D,2\nEd F,NA\n", {"a": ["Al B", "Cy D", "Ed F"], "b": [1, 2, np.nan]}),
        ("g,x\nY,5\nN,6\nN,2\n", {"g": ["Y", "N", "N"], "x": [5, 6, 2]}),
        ("a,b\n1,2\n<5,3\n", {"a": ["1", "<5"], "b": [2, 3]}),
        ("a,b\nNA,NA\n1,2\n3,4\n", {"a": [np.nan, 1, 3], "b": [np.nan, 2, 4]}),
    ],
)
def test_cell_conversion(read_content, content, expected):
    assert_frame_equal(read_content(content), pd.DataFrame(expected))


@pytest.mark.parametrize("header", ["Age,Weight,Height,", "# Age,Weight,Height,Notes"])
def test_units_never_replace_the_names(read_content, header):
    with pytest.warns(gbnx.GbnxWarning, match="Line 2 is a row of units"):
        data = read_content(join_lines(header, "years,kg,cm,notes", "50,70.5,170,a", "61,80,165,b"))
    assert data["Weight"].tolist() == [70.5, 80]


def test_two_header_candidates_issue_a_warning(read_content):
    with pytest.warns(gbnx.GbnxWarning, match="pass header_line=2"):
        read_content(join_lines("Age,Weight,Height,", "winters,stone,hands,notes", "50,11,17,a"))


def test_row_numbers_are_dropped_only_if_consecutive(read_content):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    assert_frame_equal(
        read_content(data.sort_values("a").to_csv()), data.sort_values("a", ignore_index=True)
    )
    for part in (data[data.a > 1], data[150:], pd.concat([data, data])):
        with pytest.warns(gbnx.GbnxWarning, match="'column 1'. If it holds row numbers, drop it"):
            assert_frame_equal(read_content(part.to_csv()), part.reset_index(names="column 1"))


@pytest.mark.parametrize("first", [[50, 61, 44], range(1990, 2020), range(10, 200, 10), [0.5, 2.5]])
def test_measurements_without_a_name_are_kept(read_content, first):
    with pytest.warns(gbnx.GbnxWarning, match="kept as 'column 1'"):
        data = read_content(join_lines(",y", *(f"{x},{i % 3}.25" for i, x in enumerate(first))))
    assert data["column 1"].tolist() == list(first)


def test_unquoted_decimal_commas_are_not_taken_for_row_names(read_content):
    with pytest.raises(ValueError, match="Decimal commas need quotes"):
        read_content("id,weight\n1,70,5\n2,80,1\n")


def simulate_patients(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "who": [f"P{i}" for i in range(rows)],
            "age": rng.integers(20, 80, rows),
            "weight": rng.normal(75, 12, rows).round(1),
            "height": rng.normal(170, 9, rows).round(1),
        }
    )


def build_summary_row(data, label, statistic):
    return [label, *data[["age", "weight", "height"]].agg(statistic).round(2).tolist()]


def format_csv(data, rows):
    return pd.DataFrame(rows, columns=data.columns).to_csv(index=False)


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("footer", [{"Avg": "mean"}, {"합계": "sum", "평균": "mean"}])
def test_final_sums_and_means_are_skipped_under_any_label(read_content, footer, numbered):
    data = simulate_patients().assign(who=range(101, 131)) if numbered else simulate_patients()
    rows = [
        *data.to_numpy(object).tolist(),
        *(build_summary_row(data, *item) for item in footer.items()),
    ]
    with pytest.warns(gbnx.GbnxWarning, match="left out, as a summary"):
        assert_frame_equal(read_content(format_csv(data, rows)), data)


@pytest.mark.parametrize(
    ("footer", "kept"),
    [
        ({"Mean": "mean", "SD": "std", "N": "count"}, "Lines 33, 34 were"),
        ({"N": "count"}, "Line 32 was"),
        ({"Kleinster": "min", "Größter": "max", "Schnitt": "mean"}, "Lines 32, 33 were"),
    ],
)
def test_other_statistics_are_kept_with_a_warning(read_content, footer, kept):
    data = simulate_patients()
    rows = [
        *data.to_numpy(object).tolist(),
        *(build_summary_row(data, *item) for item in footer.items()),
    ]
    with pytest.warns(gbnx.GbnxWarning) as caught:
        labels = read_content(format_csv(data, rows))["who"][30:].tolist()
    assert labels == [label for label in footer if footer[label] != "mean"]
    assert str(caught[-1].message).startswith(f"{kept} kept as data")


def test_unlabeled_means_in_a_workbook_are_skipped(read_content):
    data = simulate_patients().drop(columns="who")
    rows = [list(data), *data.to_numpy().tolist(), [], data.mean().tolist()]
    with pytest.warns(gbnx.GbnxWarning, match="Line 33 was left out"):
        assert_frame_equal(read_content(build_workbook(visits=rows)), data)


@pytest.mark.parametrize(("label", "statistic"), [("Subtotal", "sum"), ("Mean of site", "mean")])
def test_group_summaries_issue_a_warning(read_content, label, statistic):
    data, rows = simulate_patients(), []
    for part in (data[:12], data[12:20], data[20:]):
        rows += [*part.to_numpy().tolist(), build_summary_row(part, label, statistic)]
    with pytest.warns(gbnx.GbnxWarning, match="Lines 14, 23, 34 were kept.*Delete any summary"):
        assert len(read_content(format_csv(data, rows))) == 33


def test_an_unverified_subtotal_issues_a_warning(read_content):
    data = simulate_patients()
    data.loc[12, "who"] = "Subtotal"
    with pytest.warns(gbnx.GbnxWarning, match="Line 14 was kept as data"):
        assert_frame_equal(read_content(data.to_csv(index=False)), data)


@pytest.mark.parametrize("labels", [None, ["total", "subtotal"], ["Y", "N"], ["good", "average"]])
def test_data_rows_that_resemble_summaries_are_kept(read_content, labels):
    warnings.filterwarnings("ignore", ".*kept as data")
    rng = np.random.default_rng(0)
    for _ in range(100):
        shape = rng.integers(8, 40), rng.integers(2, 6)
        data = pd.DataFrame(rng.integers(0, rng.choice([2, 5, 30]), shape)).add_prefix("x")
        if labels:
            data.insert(0, "kind", [*labels, *labels, *rng.choice(labels, len(data) - 4)])
        assert_frame_equal(read_content(data.to_csv(index=False)), data)


def test_row_names_become_the_index(read_content):
    assert read_content(",x,y\nann,1,2\nbo,3,5\n").to_dict("index") == {
        "ann": {"x": 1, "y": 2},
        "bo": {"x": 3, "y": 5},
    }


@pytest.mark.parametrize(
    ("content", "message", "options", "first_column"),
    [
        ("a;b\n1.234;1\n2.500;2\n", "'a', 1.234 could", {"decimal": ","}, [1234, 2500]),
        ("a\tb\n1,234\t1\n2,500\t2\n", "'a', 1,234 could", {"decimal": ","}, [1.234, 2.5]),
        ("a\tb\n950\t5\n1.200\t2\n", "'a', 1.200 could", {"decimal": "."}, [950, 1.2]),
        (
            "a\tb\n12.512\t5\n875\t2\n1.003\t1\n",
            "12.512 could",
            {"decimal": ","},
            [12512, 875, 1003],
        ),
        ("a;b\n0,69;1\n1.234;2\n", "'a', 1.234 could", {"decimal": ","}, [0.69, 1234]),
        ("a\tb\n0.69\t1\n1,234\t2\n", "'a', 1,234 could", {"decimal": "."}, [0.69, 1234]),
        ("a\tb\n2.345\t.5\n1,234\t2\n", "'a', 2.345 could", {"decimal": "."}, [2.345, 1234]),
        ("1.5,2\n3,4\n", "Line 1 holds numbers", {"header_line": 0}, [1.5, 3]),
        ("a;b\n1.234;1\n870,5;2\n", "Correct line 2", {"decimal": ","}, [1234, 870.5]),
        ("id,2019,2021\na,1,2\nb,3,4\n", "header_line=1", {"header_line": 1}, ["a", "b"]),
        ("Study,Version,2\n" + BASE_CSV, "Line 1 holds", {"header_line": 2}, [31, 45, 52, 28]),
        ("1.5,2\n3,4\n", "header_line=1", {"header_line": 1}, [3]),
        ("P1,1.5,m\nP2,2,f\n", "Line 1 holds numbers", {"header_line": 0}, ["P1", "P2"]),
        ("年齢、,b\n1,2\n".encode("cp932"), "encoding=", {"encoding": "cp932"}, [1]),
    ],
)
def test_ambiguity_error_names_the_resolving_option(
    read_content, content, message, options, first_column
):
    with pytest.raises(ValueError, match=message):
        read_content(content)
    assert read_content(content, **options).iloc[:, 0].tolist() == first_column


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("id,weight,weight,sbp\nno,kg,lb,mmHg\n1,70,154,120\n", "named 'weight'"),
        ("age,weight\n50,70,5\n61,80,1\n44,66,2\n", "Line 2 has 3 cells, but there are 2 columns"),
        ("a,b,a\n1,2,3\n", "named 'a'"),
        ("T\n\na,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Line 6 has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7", "Line 4 has 1 cell"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n7,8,z\n', "quote that opens on line 3"),
        ('a,b,c\n1,2,x\n3,"4,y\n5,6,z\n7,8,z\n', "opens on line 3"),
        ("a,b\n1,2\n# checked\n3,4\n", "Line 3 has 1 cell.*delete the line"),
        (build_workbook(a=[["x"], [1]])[:200], "cannot be opened as a workbook"),
        (b"PAR1\x15 nonsense PAR1", "cannot be read as Parquet"),
        (",".join(f"x{j}" for j in range(20_001)) + "\n1\n", "20,001 columns"),
    ],
    ids=lambda value: repr(value[:10]),  # Beyond that, a workbook holds the time.
)
def test_a_malformed_file_raises_with_the_cause(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


def test_additional_missing_markers(read_content):
    data = read_content("a,b,c\n-999.0,Refused,-999\n1.5,2,x\n", na_values=[-999, "refused"])
    assert data.isna().to_numpy().tolist() == [[True] * 3, [False] * 3]


def test_size_limit_applies_after_decompression(read_content, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 50_000)
    text = b"a,b\n" + b"1,2\n" * 20_000
    with zipfile.ZipFile(archive_buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", text)
    for content, name in [
        (text, "t.csv"),
        (gzip.compress(text), "t.csv.gz"),
        (archive_buffer.getvalue(), "t.xlsx"),
        (pd.DataFrame({"a": np.zeros(20_000)}).to_parquet(), "t.parquet"),
    ]:
        with pytest.raises(ValueError, match="limit"):
            read_content(content, name)


def test_formats_are_detected_from_content(read_content):
    CLEAN.to_excel(workbook := io.BytesIO(), startrow=2, startcol=1)
    assert_frame_equal(read_content(workbook.getvalue()), CLEAN)
    assert_frame_equal(read_content(CLEAN.to_parquet()), CLEAN)
    assert_frame_equal(read_content(gzip.compress(BASE_CSV.encode()), "t.csv.gz"), CLEAN)
    assert (
        read_content(pd.DataFrame({"a": [decimal.Decimal("1.5")]}).to_parquet())["a"].dtype == float
    )


def test_cells_of_a_workbook(read_content):
    day = datetime.datetime(2024, 1, 31)
    rows = [
        ["Visits"],
        ["exact", "typed", "mixed", "day", "broken"],
        [1.234, "1,5", 1.234, day, "#DIV/0!"],
        [2.345, "2,5", "NA", None, 2],
    ]
    expected = {"exact": [1.234, 2.345], "typed": [1.5, 2.5], "mixed": [1.234, np.nan]}
    data = read_content(build_workbook(visits=rows))
    assert_frame_equal(data[list(expected)], pd.DataFrame(expected))
    assert data["day"][0] == day and data["broken"].tolist() == ["#DIV/0!", "2"]


def test_sheet_selection(read_content):
    workbook = build_workbook(
        cover=[["Study"]], first=[["a", "b"], [1, 2]], second=[["c", "d"], [3, 4]]
    )
    with pytest.warns(gbnx.GbnxWarning, match="'first' was read"):
        assert list(read_content(workbook)) == ["a", "b"]
    assert list(read_content(workbook, sheet="second")) == ["c", "d"]
    with pytest.raises(ValueError, match="Did you mean 'second'"):
        read_content(workbook, sheet="secnd")


@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False)] * 3), min_size=1, max_size=5),
    dialect=st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    index=st.booleans(),
)
def test_floats_round_trip_exactly(tmp_path_factory, rows, dialect, encoding, index):
    data = pd.DataFrame([*rows, (0.5, 0.5, 0.5)], columns=["키", 'a"b', "x, y"])
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    data.to_csv(path, sep=dialect[0], decimal=dialect[1], encoding=encoding, index=index)
    assert_frame_equal(gbnx.read_table(path), data, check_exact=True)


@given(st.lists(st.sampled_from([*'ab1 2,,;\t\n\n".-#', "NA", "Total"]), max_size=40).map("".join))
def test_any_text_gives_a_table_or_a_value_error(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text(text)
    try:
        with warnings.catch_warnings(action="ignore", category=gbnx.GbnxWarning):
            assert not gbnx.read_table(path).empty
    except ValueError as error:
        assert type(error) is ValueError


def test_real_tables_agree_with_pandas(shared):
    directory = Path(shared, "data")
    for path in [*directory.glob("*.?sv"), directory / "hitters.txt"]:
        expected = pd.read_csv(path, sep="," if path.suffix == ".csv" else "\t", na_values="*")
        assert_frame_equal(gbnx.read_table(path), expected, check_dtype=False)


@pytest.mark.parametrize(
    ("name", "encoding"), [("âge", "cp1252"), ("рост", "cp1251"), ("x", "utf-16")]
)
def test_a_stated_encoding_is_used_or_raises(read_content, name, encoding):
    content = f"{name}\ty\r\n1\t2\r\n".encode(encoding)
    assert list(read_content(content, encoding=encoding)) == [name, "y"]
    with pytest.raises(ValueError, match="not ascii text"):
        read_content(content, encoding="ascii")


@pytest.mark.parametrize("encoding", ["no such", "hex"])
def test_an_unknown_encoding_is_refused(read_content, encoding):
    with pytest.raises(ValueError, match="Check encoding="):
        read_content(BASE_CSV, encoding=encoding)


@pytest.mark.parametrize("label", ["median", "Total", "Mean"])
def test_a_last_row_is_skipped_only_if_verified(read_content, label):
    with pytest.warns(gbnx.GbnxWarning, match="Line 5 was kept as data"):
        data = read_content(f"nerve,x,y\nulnar,50,9\nradial,61,8\nsural,45,7\n{label},40.7,13.3\n")
    assert data.iloc[-1].tolist() == [label, 40.7, 13.3]


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet"])
def test_missing_markers_by_column(read_content, writer):
    data = pd.DataFrame({"insulin": [0, 94, 168, -9], "ill": [0, 1, -9, 0]})
    content = getattr(data, writer)(index=False)
    expected = pd.DataFrame({"insulin": [np.nan, 94, 168, np.nan], "ill": [0, 1, np.nan, 0]})
    assert_frame_equal(read_content(content, na_values={"insulin": 0, None: [-9]}), expected)
    with pytest.raises(ValueError, match="Did you mean 'insulin'"):
        read_content(content, na_values={"insuln": 0})


def test_zeros_of_pima_are_missing_only_where_named(shared):
    data = gbnx.read_table(Path(shared, "data", "pima.tsv"), na_values={"Insulin": 0})
    assert round(data["Insulin"].mean()) == 156 and data["Outcome"].notna().all()


def test_a_merged_cell_fills_its_range(read_content):
    workbook = openpyxl.Workbook()
    for row in [["Trial"], ["site", "dose", "y"], ["A", 5, 1], [None, None, 2], [None, None, 4]]:
        workbook.active.append(row)
    workbook.active.append(["B", 7, None])
    for cells in ("A1:C1", "A3:A5", "B3:B5", "B6:C6"):
        workbook.active.merge_cells(cells)
    workbook.save(file := io.BytesIO())
    expected = pd.DataFrame({"site": list("AAAB"), "dose": [5, 5, 5, 7], "y": [1, 2, 4, 7]})
    assert_frame_equal(read_content(file.getvalue()), expected)


@pytest.mark.parametrize(
    "levels", [["NA", "EU", "AS"], ["NA", "EU", "APAC"], ["Na", "Ca", "K"], ["na", "eu", "as"]]
)
@pytest.mark.parametrize("is_workbook", [False, True])
def test_na_among_similar_codes_is_a_level(read_content, levels, is_workbook):
    rows = [["region", "y"], *zip([*levels, ""], ["1", "NA", "3", "4"], strict=True)]
    content = build_workbook(a=rows) if is_workbook else join_lines(*map(",".join, rows))
    with pytest.warns(gbnx.GbnxWarning, match=f"na_values={{'region': '{levels[0]}'}}"):
        read_content(content)
    data = read_content(content, na_as_level="region")
    assert_frame_equal(data, pd.DataFrame({"region": [*levels, None], "y": [1, np.nan, 3, 4]}))
    assert set(gbnx.screen_dataset(pd.concat([data] * 9), keep="region").levels["region"]) == {
        *levels
    }
    masked = read_content(content, na_values={"region": levels[0]})
    assert masked["region"].isna().tolist() == [True, False, False, True]


@pytest.mark.parametrize("levels", [["M", "F"], ["YES", "NO"], ["Up", "Down"], ["ok", "bad"]])
def test_na_among_other_words_is_missing(read_content, levels):
    data = read_content(join_lines("x,y", *(f"{level},1" for level in [*levels, "NA"])))
    assert data["x"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("âge", "cp1252"),
        ("výška_ř", "cp1250"),
        ("рост", "cp1251"),
        ("身高", "gbk"),
        ("몸무게", "cp949"),
    ],
)
def test_a_legacy_encoding_is_reported_as_an_assumption(read_content, name, encoding):
    content = f"{name},y\n1,2\n".encode(encoding)
    with pytest.warns(gbnx.GbnxWarning, match="read as Windows-1252.*encoding="):
        assert list(read_content(content)) == [name.encode(encoding).decode("cp1252"), "y"]
    assert list(read_content(content, encoding=encoding)) == [name, "y"]


def test_a_point_before_three_digits_in_every_cell_is_reported_as_an_assumption(read_content):
    content = "a\tb\n12.512\t1\n1.003\t2\n"
    with pytest.warns(gbnx.GbnxWarning, match="If it separates thousands, pass decimal=','"):
        assert read_content(content)["a"].tolist() == [12.512, 1.003]
    assert read_content(content, decimal=",")["a"].tolist() == [12512, 1003]


def test_unsupported_formats_are_named(read_content):
    with pytest.raises(ValueError, match="is a Python pickle"):
        read_content(pickle.dumps(CLEAN))
    with pytest.raises(ValueError, match="is R data"):
        read_content(gzip.compress(b"X\n\0\0\0\3"), "table.rds")


def test_a_missing_extra_is_named(read_content, monkeypatch):
    content = CLEAN.to_parquet()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ValueError, match=r"gbnx\[formats\]"):
        read_content(content)


@pytest.mark.parametrize("cell", ["(3.2)", "3.2-", "3.2 kg", "<5", "#DIV/0!"])
def test_non_numeric_cells_issue_a_warning(read_content, cell):
    with pytest.warns(gbnx.GbnxWarning, match="'x' was read as text"):
        assert (
            read_content(join_lines("x,y", *(f"{i}.5,1" for i in range(12)), f"{cell},2"))["x"][12]
            == cell
        )


def test_ordinal_intervals_and_letter_case_are_kept_without_a_warning(read_content):
    columns = {"children": ["0", "1", "2", "3+"] * 9, "genotype": ["AA", "Aa", "aa", "Aa"] * 9}
    data = read_content(pd.DataFrame(columns).to_csv(index=False))
    assert_frame_equal(data, pd.DataFrame(columns))


def test_units_in_every_cell_issue_a_warning(read_content):
    with pytest.warns(gbnx.GbnxWarning, match="'0 kg' is not a number. Correct line 2"):
        read_content(join_lines("x,y", *(f"{i} kg,1" for i in range(12))))
