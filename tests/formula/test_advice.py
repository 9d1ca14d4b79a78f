"""Formulas that R would take get an error that says what to write, and that advice works."""

import pytest

import fastlr


@pytest.mark.parametrize(
    ("mistaken", "message", "advised"),
    [
        ("cr(x, df=2)", "df must be at least 3", "cr(x, df=3)"),
        ("cs(x, 1)", "df must be at least 3", "cs(x, 3)"),
        ("cr(x, 1, constraints='center')", "at least 2", "cr(x, 2, constraints='center')"),
        ("poly(x, z)", r"write poly\(x, 3\) \+ poly\(z, 3\)", "poly(x, 3) + poly(z, 3)"),
        ("poly(x, z, degree=2)", "takes one column", "poly(x, 2) * poly(z, 2)"),
        ("bs(x, z)", r"write bs\(x, 3\)", "bs(x, 3) + bs(z, 3)"),
        ("cc(x, z)", r"write cc\(x, 3\)", "cc(x, 3) + cc(z, 3)"),
        ("poly(x, 0)", "integer of at least 1, got 0", "poly(x, 1)"),
        ("z | a[x]", r"'a\[x\]' after its bar.*x:C\(a\) \| a", "z + x:C(a) | a"),
        ("z | b + a[[x]]", "a slope for each level", "z | b + a.str[0]"),
        ("x | a^b", "write a:b", "x | a:b"),
        ("x | k + a ^ C(b)", "write a:b", "x | k + (a + b)^2"),
    ],
)
def test_the_advice_works(table, mistaken, message, advised):
    with pytest.raises(ValueError, match=message):
        fastlr.fit_formula(f"y ~ {mistaken}", table)
    assert fastlr.fit_formula(f"y ~ {advised}", table).n_obs == len(table)
