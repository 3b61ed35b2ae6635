import openpyxl
import pandas as pd
import pytest

import gbnx


def write_table(directory, cells, separator=","):
    lines = [
        f'"x"{separator}"y"',
        *(f"{cell}{separator}{i * 7 % 11}" for i, cell in enumerate(cells)),
    ]
    (path := directory / "table.csv").write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize(
    "levels",
    [
        ["A", "B", "AB", "O", "NA"],
        ["I", "II", "III", "IV", "NA"],
        ["EMEA", "APAC", "NA"],
        ["Ca", "K", "Na"],
        ["eu", "as", "na"],
    ],
)
@pytest.mark.parametrize("is_workbook", [False, True])
def test_na_among_codes_is_missing_with_a_warning_unless_stated(tmp_path, levels, is_workbook):
    path = write_table(tmp_path, levels)
    if is_workbook:
        workbook = openpyxl.Workbook()
        for row in [("x", "y"), *zip(levels, (3, 1, 4, 1, 5), strict=False)]:
            workbook.active.append(row)
        workbook.save(path := tmp_path / "table.xlsx")
    with pytest.warns(gbnx.GbnxWarning, match="na_as_level='x'"):
        data = gbnx.read_table(path)
    assert data.x.dropna().tolist() == levels[:-1]
    pd.testing.assert_frame_equal(gbnx.read_table(path, na_values={"x": levels[-1]}), data)
    assert gbnx.read_table(path, na_as_level="x").x.tolist() == levels


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("level", ["NA", "TX", "A,NA,B"])
def test_unquoted_na_among_quoted_text_is_missing(tmp_path, separator, level):
    path = write_table(tmp_path, ['"CA"', "NA", '"NY"', f'"{level}"', '"NA"'], separator)
    assert gbnx.read_table(path).x.fillna("").tolist() == ["CA", "", "NY", level, "NA"]
    path = write_table(tmp_path, ['"CA"', "NA", '"NY"'], separator)
    assert gbnx.read_table(path).x.isna().tolist() == [False, True, False]


def test_quoted_na_alone_is_ambiguous(tmp_path):
    path = write_table(tmp_path, ['"EU"', '"NA"', '"AS"'])
    with pytest.warns(gbnx.GbnxWarning, match="na_as_level='x'"):
        assert gbnx.read_table(path).x.count() == 2
    assert gbnx.read_table(path, na_as_level=["x"]).x.tolist() == ["EU", "NA", "AS"]


def test_na_as_level_applies_to_any_text_column_and_rejects_an_unknown_name(tmp_path):
    path = write_table(tmp_path, ["Europe", "NA", ""])
    assert gbnx.read_table(path, na_as_level="x").x.fillna("").tolist() == ["Europe", "NA", ""]
    with pytest.raises(ValueError, match=r"'region'.*na_as_level"):
        gbnx.read_table(path, na_as_level="region")
