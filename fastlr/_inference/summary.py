"""The table of a least-squares fit."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlr._inference.hypothesis import Terms, read_hypothesis
from fastlr._inference.tables import Page
from fastlr._inference.wald import WaldBasis, WaldTest, wald_test
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.optional import require
from fastlr._runtime.pickling import Versioned
from fastlr._types import Array


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Versioned):
    """Estimates with their errors and tests, as `LinearRegression.summary` returns them.

    The conventions are those of R's ``lm``. What is undefined is NaN, and the printed table ends
    with a note that says why. In a notebook the table is HTML.

    Attributes
    ----------
    names : list of str
        "intercept", if the model has one, then the columns. The arrays are in this order.
    coefficients, std_errors, t_values, p_values : ndarray of shape (d,)
        The p values are two-sided, from Student's t.
    conf_int : ndarray of shape (d, 2)
    covariance : ndarray of shape (d, d), or None
        None after a penalised fit that is banded or wide.
    rss : float
        The weighted sum of squared residuals.
    sigma, sigma_mle : float
        √(RSS / df_residual) and √(RSS / n_obs).
    r_squared, adj_r_squared : float
        About the weighted mean of y, or about zero without an intercept.
    within_r_squared : float
        R² once the absorbed effects are removed from X and y; NaN without such effects.
    f_statistic, f_p_value : float
        The test that every slope is zero, with the chosen covariance.
    log_likelihood, aic, bic : float
        Gaussian. AIC and BIC count σ as a parameter.
    n_obs, df_residual : int, or for a penalised fit int and float
        Rows of positive weight, and that number less the independent coefficients.
    n_dropped : int
        Rows that a formula fit left out: for a missing value, or as alone in an absorbed level.

    Examples
    --------
    >>> import fastlr
    >>> summary = fastlr.LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).summary()
    >>> summary.names, summary.std_errors.round(3)
    (['intercept', 'x0'], array([0.794, 0.424]))
    """

    names: list[str]
    coefficients: Array
    std_errors: Array
    t_values: Array
    p_values: Array
    conf_int: Array
    covariance: Array | None
    sigma: float
    sigma_mle: float
    r_squared: float
    adj_r_squared: float
    f_statistic: float
    f_p_value: float
    log_likelihood: float
    aic: float
    bic: float
    n_obs: int
    df_residual: float  # a whole number, unless the fit is penalised
    _title: str
    _errors: str
    _has_intercept: bool
    _level: float
    _f_dof: tuple[float, float]
    _notes: tuple[str, ...]
    rss: float
    n_dropped: int = 0
    within_r_squared: float = math.nan
    _terms: Terms = field(default_factory=dict)
    _basis: WaldBasis | None = None
    _has_tests: bool = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "rss" not in vars(self):  # format 1
            squares = self.sigma * self.sigma * self.df_residual if self.df_residual > 0 else 0.0
            vars(self).update(vars(Summary(**vars(self), rss=squares)))  # with the new defaults

    @with_serial_blas
    def test(self, hypothesis: Any, value: Any = 0) -> WaldTest:
        """Test linear restrictions on the coefficients together, with this summary's covariance.

        Parameters
        ----------
        hypothesis : str, list, dict or array-like
            The name of a coefficient, or of a term, which stands for each of its coefficients; a
            dict from names to multipliers, for one weighted sum; a list of any of those; or a
            matrix with one row for each restriction and one column for each of `names`.
        value : float or array-like, default 0
            What the restrictions equal under the hypothesis: one number, or one for each.

        Returns
        -------
        WaldTest
            Its degrees of freedom count neither the restrictions that follow from others, nor
            those that dependent columns leave undetermined.

        Examples
        --------
        >>> import fastlr
        >>> X, y = [[0, 1], [1, 3], [2, 2], [3, 7], [4, 4], [5, 9]], [1, 3, 4, 8, 9, 9]
        >>> summary = fastlr.LinearRegression().fit(X, y).summary()
        >>> summary.test(["x0", "x1"]).df
        (2, 3)
        >>> round(summary.test({"x0": 1, "x1": -1}).p_value, 3)  # are the two slopes equal?
        0.143
        """
        return wald_test(
            read_hypothesis(hypothesis, value, self.names, self._terms),
            self.coefficients,
            self.std_errors,
            self.covariance,
            self._basis,
            self._f_dof[1],
            "" if self._has_tests else "A penalty biases the estimates, so there are no tests.",
        )

    def to_frame(self) -> Any:
        """Return the coefficient table as a pandas frame, indexed by `names`.

        Examples
        --------
        >>> import fastlr
        >>> summary = fastlr.LinearRegression().fit([[0], [1], [2]], [1, 3, 4]).summary()
        >>> list(summary.to_frame())
        ['coefficient', 'std_error', 't_value', 'p_value', 'lower', 'upper']
        """
        pandas = require("pandas", "to_frame")
        columns = ["coefficient", "std_error", "t_value", "p_value", "lower", "upper"]
        return pandas.DataFrame(self._table(), index=self.names, columns=columns)

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def _table(self) -> Array:
        return np.column_stack(
            [self.coefficients, self.std_errors, self.t_values, self.p_values, self.conf_int]
        )

    def _page(self) -> Page:
        tails = [f"{50 + side * 50 * self._level:.10g}%" for side in (-1, 1)]
        rows = [
            [name, *map(_number, row[:2]), _number(row[2], 4), _p_value(row[3])]
            + [_number(limit) for limit in row[4:]]
            for name, row in zip(self.names, self._table().tolist(), strict=True)
        ]
        header = ["", "estimate", "std error", "t", "p", *tails]
        facts = [("Rows", f"{self.n_obs:,}")]
        if self.n_dropped:
            facts.append(("Rows dropped", f"{self.n_dropped:,}"))
        facts += [
            ("Residual df", f"{round(self.df_residual, 2):,}"),
            ("Sigma", _number(self.sigma)),
            ("R-squared", _number(self.r_squared)),
            ("Adj. R-squared", _number(self.adj_r_squared)),
        ]
        if not math.isnan(self.within_r_squared):
            facts.append(("Within R-squared", _number(self.within_r_squared)))
        if self._has_tests:
            facts.append(("F({}, {})".format(*self._f_dof), _number(self.f_statistic)))
            facts.append(("p of F", _p_value(self.f_p_value)))
        else:
            header, *rows = [row[:3] + row[5:] for row in [header, *rows]]
        if self._has_tests or not math.isnan(self.log_likelihood):
            facts.append(("Log-likelihood", _criterion(self.log_likelihood)))
            facts += [("AIC", _criterion(self.aic)), ("BIC", _criterion(self.bic))]
        title = f"{self._title} (standard errors: {self._errors})"
        return Page(title, header, rows, facts, self._notes)


def _number(value: float, digits: int = 6) -> str:
    return f"{value:#.{digits}g}".rstrip(".").replace("nan", "NaN")


def _p_value(value: float) -> str:
    return "<1e-300" if value < 1e-300 else _number(value, 3)


def _criterion(value: float) -> str:
    """Only differences between these matter, so they keep their decimals however large."""
    return f"{value:.2f}".replace("nan", "NaN")
