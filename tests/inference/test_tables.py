from xml.etree import ElementTree

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastlr import LinearRegression
from tests.inference.oracle import noisy_line


def summary_of(names, target="y", **arguments):
    X, y, _ = noisy_line(p=len(names))
    model = LinearRegression().fit(pd.DataFrame(X, columns=names), pd.Series(y, name=target))
    return model.summary(**arguments)


def test_the_table_holds_names_and_numbers():
    summary = summary_of(["age", "height"], "weight", level=0.9)
    title, _, header, *rows = str(summary).splitlines()
    assert title == "Least squares for weight (standard errors: classical)"
    assert header.split()[-2:] == ["5%", "95%"]
    for line, (name, numbers) in zip(rows[:3], summary.to_frame().iterrows(), strict=True):
        assert line.split()[0] == name
        assert [float(cell) for cell in line.split()[1:]] == pytest.approx(list(numbers), rel=5e-3)
    assert "Note" not in str(summary)


def test_wide_combining_and_control_characters_line_up():
    cells = {"年齢": 4, "e\u0301te\u0301": 3, "น้ำ": 2, "🙂 ok": 5, "a\nb": 4}
    lines = str(summary_of(list(cells))).splitlines()
    for line, (name, width) in zip(lines[4:9], cells.items(), strict=True):
        shown = name.replace("\n", "\\n")
        assert line.startswith(shown)
        assert len(line) - len(shown) + width == len(lines[3])


def test_a_name_stays_text_in_html():
    name = "<b>a & b</b>"
    page = ElementTree.fromstring(summary_of([name], "<i>")._repr_html_())
    assert name in [cell.text for cell in page.iter("th")]
    assert "<i>" in page.find("table/caption").text
    assert page.find(".//b") is None


def test_to_frame():
    summary = summary_of(["a", "b"])
    frame = summary.to_frame()
    assert list(frame.index) == summary.names == ["intercept", "a", "b"]
    assert_array_equal(frame["std_error"], summary.std_errors)
    assert_array_equal(frame[["lower", "upper"]], summary.conf_int)


@pytest.mark.parametrize(("name", "code_page"), [("größe", "cp1252"), ("рост", "cp866")])
def test_a_summary_with_notes_prints_in_the_code_page_of_its_names(name, code_page):
    X = pd.DataFrame({name: [1.0, 2, 3]})
    text = str(LinearRegression(fit_intercept=False).fit(X, 2 * X[name]).summary())
    assert text.count("Note:") == 2
    assert name.encode(code_page) in text.encode(code_page)
