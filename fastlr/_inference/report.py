"""From an analysis and a covariance to the numbers of a `Summary`, and notes on missing ones."""

import math

import numpy as np

from fastlr._core.linalg.spectral import inverse_of_root
from fastlr._inference.analysis import Analysis
from fastlr._inference.hypothesis import Terms
from fastlr._inference.sandwich import Estimate, Sandwich, are_below
from fastlr._inference.summary import Summary
from fastlr._inference.wald import SINGULAR, WELL_DETERMINED, Spread, WaldBasis, f_statistic
from fastlr._input.intervals import t_multiplier
from fastlr._input.schema import Schema, list_some
from fastlr._runtime.blas import interruptibly
from fastlr._types import Array

# A robust error this far below the classical one is the rounding of an exact zero.
_VANISHING = 1e-11
# With residuals this many times `Analysis.resolution`, the RSS has only about six right digits.
_FEW_DIGITS = 1e3


def summarise(analysis: Analysis, schema: Schema, level: float, robust: Sandwich | None) -> Summary:
    from scipy.special import fdtrc, stdtr

    solution, first = analysis.solution, int(analysis.has_intercept)
    if robust is not None and robust.estimate is not None:
        analysis = robust.estimate.analysis  # the coefficients stay those of the model
    names = ["intercept"] * first + schema.display_names()
    n_obs, df_residual = analysis.n_obs, analysis.df_residual
    dof = df_residual if robust is None else robust.dof
    notes = _notes_on_fit(analysis, names)

    exponents = analysis.exponents
    coefficients = np.r_[solution.intercept[:first], solution.coef[0]]
    coefficients[~analysis.identified] = np.nan
    covariance = _covariance(analysis, robust, names, notes)
    with np.errstate(all="ignore"):  # an exact fit divides by zero, and a variance may overflow
        errors, scaled = np.sqrt(covariance.diagonal()), np.ldexp(coefficients, -exponents)
        t_values = scaled / errors
        if analysis.rss == 0:
            doubt = 8 * analysis.resolution * np.linalg.norm(analysis.loadings, axis=1)
            t_values[np.abs(scaled) <= doubt] = np.nan
        errors = np.ldexp(errors, exponents)
        covariance = np.ldexp(covariance, exponents[:, None] + exponents)
        margin = t_multiplier(level, dof) * errors

    explained = analysis.explained_squares
    total = explained + analysis.rss
    unexplained = analysis.rss / total if total else math.nan
    statistic = _f_statistic(analysis, robust, notes)
    likelihood, parameters = analysis.log_likelihood, n_obs - df_residual + 1
    residual_norm = analysis.in_residual_units(math.sqrt(analysis.rss))
    defined = 1.0 if df_residual > 0 else math.nan
    return Summary(
        names=names,
        coefficients=coefficients,
        std_errors=errors,
        t_values=t_values,
        p_values=2 * stdtr(dof, -np.abs(t_values)),
        conf_int=np.column_stack([coefficients - margin, coefficients + margin]),
        covariance=covariance,
        sigma=analysis.in_residual_units(analysis.sigma),
        sigma_mle=analysis.in_residual_units(math.sqrt(analysis.rss / n_obs)) * defined,
        r_squared=explained / total if total else math.nan,
        adj_r_squared=1 - unexplained * (n_obs - first) / max(df_residual, 1) * defined,
        f_statistic=statistic,
        f_p_value=float(fdtrc(analysis.solution.rank, dof, statistic)),
        log_likelihood=likelihood,
        aic=2 * parameters - 2 * likelihood,
        bic=math.log(n_obs) * parameters - 2 * likelihood,
        n_obs=n_obs,
        df_residual=df_residual,
        _title=("Weighted least squares" if analysis.is_weighted else "Least squares")
        + (f" for {schema.target_name}" if schema.target_name else ""),
        _errors="classical" if robust is None else robust.description,
        _has_intercept=analysis.has_intercept,
        _level=level,
        _f_dof=(analysis.solution.rank, dof),
        _notes=tuple(notes),
        rss=residual_norm * residual_norm,
        _terms=terms_of(schema, first),
        _basis=_wald_basis(analysis, robust, covariance),
    )


def terms_of(schema: Schema, first: int) -> Terms:
    """The terms that are more than one coefficient's name. The slopes start at `first`."""
    names = schema.display_names()
    return {
        term: tuple(first + j for j in span)
        for term, span in schema.terms().items()
        if [names[j] for j in span] != [term]
    }


def _wald_basis(analysis: Analysis, robust: Sandwich | None, covariance: Array) -> WaldBasis | None:
    """None if the covariance, in the units of the data, is all that tests need."""
    basis, first, exponents = analysis.basis, int(analysis.has_intercept), analysis.exponents
    norms = np.r_[[math.sqrt(analysis.weight_sum)] * first, analysis.raw_norms[:-1]]
    inflation = ((analysis.loadings * norms[:, None]) ** 2).sum(axis=1)
    variances = covariance.diagonal()
    is_in_range = (np.finfo(float).tiny <= variances) & (variances < math.inf)
    if is_in_range.all() and inflation.max(initial=0) * WELL_DETERMINED < 1:
        return None

    estimate = None if robust is None else robust.estimate
    loadings, middle, size = analysis.sigma * analysis.loadings, np.eye(analysis.rank), 1.0
    if not analysis.sigma > 0 or (robust is not None and estimate is None):
        loadings, middle = loadings[:, :0], middle[:0, :0]
    elif estimate is not None and estimate.is_indefinite:
        loadings, middle, size = Spread.of(estimate.covariance)
    elif estimate is not None:
        middle = estimate.middle
        if estimate.far_scores is not None:
            middle = middle + estimate.far_scores @ estimate.far_scores.T
        size = max(np.abs(middle).sum(axis=0).max(initial=0), estimate.size) / analysis.sigma**2
        middle, size = middle / analysis.sigma**2, max(size, _VANISHING**2 / SINGULAR)

    coefficients, null_space = np.zeros(len(norms)), basis.null_space
    coefficients[first + basis.kept] = basis.slopes.hi
    if first:
        coefficients[0] = (analysis.centre[-1] - analysis.centre[basis.kept] @ basis.slopes).hi
        null_space = np.column_stack([-null_space @ analysis.centre.hi[:-1], null_space])
    norms[norms == 0] = 1
    null_space = np.linalg.qr((null_space * norms * ~analysis.identified).T)[0].T
    with np.errstate(over="ignore"):
        return WaldBasis(
            np.ldexp(coefficients, exponents),
            np.ldexp(loadings, exponents[:, None]),
            middle,
            float(size),
            np.ldexp(norms, -exponents),
            null_space,
        )


def _notes_on_fit(analysis: Analysis, names: list[str]) -> list[str]:
    notes, has_effects = [], analysis.moments.n_absorbed > 0
    if unknown := [names[j] for j in np.flatnonzero(~analysis.identified)]:
        notes.append(
            f"Not identified, because the columns are linearly dependent"
            f"{', given the effects' * has_effects}: {list_some(unknown)}. "
            "coef_ holds the solution of smallest norm, which is one of many."
        )
    if analysis.df_residual <= 0:
        notes.append(
            "There are no residual degrees of freedom"
            f"{': the fit passes through every row' * (analysis.rss == 0)}, so "
            "sigma, the likelihood and all errors and tests are undefined."
        )
    elif analysis.rss == 0:
        notes.append(
            "The fit is exact: sigma is zero and the likelihood has no bound. The t value of a "
            "coefficient that is zero is undefined."
        )
    elif math.sqrt(analysis.rss) <= max(analysis.rounding, _FEW_DIGITS * analysis.resolution):
        notes.append(
            "The residuals are close to the rounding of the data, so sigma, the errors and the "
            "tests have few reliable digits."
        )
    if not analysis.has_intercept and not has_effects:
        notes.append(
            "Without an intercept, R-squared and F measure the fit against zero, not against the "
            "mean of y. They are not comparable with those of a model that has one."
        )
    if analysis.norms[-1] == 0:
        notes.append(
            "The effects explain y, so the within R-squared and F are undefined."
            if has_effects
            else "y does not vary, so R-squared and F are undefined."
        )
    elif analysis.solution.rank == 0:
        notes.append("No column of X varies, so F is undefined.")
    return notes


def _covariance(
    analysis: Analysis, robust: Sandwich | None, names: list[str], notes: list[str]
) -> Array:
    """With NaN for every coefficient whose variance is undefined."""
    scaled, known = analysis.sigma * analysis.loadings, analysis.identified
    if robust is None:
        covariance = scaled @ scaled.T
    elif robust.estimate is None:
        covariance = np.full((len(names), len(names)), np.nan)
        notes += [robust.note] * bool(robust.note)
    else:
        covariance = robust.estimate.covariance
        vanishing = are_below(_VANISHING, analysis, covariance.diagonal())
        if robust.estimate.is_indefinite:
            notes.append(
                "The sum over the dimensions of clustering had negative eigenvalues, which were "
                "set to zero. This is common with few clusters, or with a coefficient for each."
            )
        if vanishing.any():
            known = known & ~vanishing
            notes.append(
                f"No robust error for {list_some([names[j] for j in np.flatnonzero(vanishing)])}: "
                "the fit leaves no residual in the rows or groups that would measure it."
            )
    return np.where(known[:, None] & known, covariance, np.nan)


def _f_statistic(analysis: Analysis, robust: Sandwich | None, notes: list[str]) -> float:
    """Wald's test that all slopes are zero, which with classical errors is the usual F."""
    explained = analysis.basis.explained
    if not len(explained) or analysis.df_residual <= 0 or analysis.norms[-1] == 0:
        return math.nan
    if robust is not None and robust.estimate is None:
        return math.nan
    if analysis.rss == 0:
        return math.inf
    if robust is None or robust.estimate is None:
        return analysis.explained_squares / len(explained) / analysis.sigma / analysis.sigma
    estimate = robust.estimate
    statistic = interruptibly(len(explained), lambda: _wald(estimate))
    if math.isnan(statistic):
        notes.append(
            "F is undefined: the robust covariance of the slopes is singular, as it is with no "
            "more groups than slopes."
        )
    return statistic


def _wald(estimate: Estimate) -> float:
    """The statistic, or NaN if Ω is singular. Each LAPACK call here releases the GIL."""
    analysis, first = estimate.analysis, int(estimate.analysis.has_intercept)
    if estimate.is_indefinite:
        slopes = np.eye(len(estimate.covariance))[first + analysis.basis.kept]
        return f_statistic(slopes, analysis.basis.slopes.hi, [Spread.of(estimate.covariance)])
    explained = analysis.basis.explained / analysis.sigma
    middle = estimate.middle[first:, first:] / analysis.sigma**2
    largest = max(np.abs(middle).sum(axis=0).max(), estimate.size / analysis.sigma**2)
    if estimate.far_scores is not None:
        # Rotate the huge scores onto the first axes, where they round away nothing of the rest.
        scores = estimate.far_scores[first:] / analysis.sigma
        axes, scores = np.linalg.qr(scores[:, np.argsort(-(scores**2).sum(axis=0))], "complete")
        explained, middle = explained @ axes, axes.T @ middle @ axes + scores @ scores.T
    try:
        inverse_root = inverse_of_root(np.linalg.cholesky(middle))
    except np.linalg.LinAlgError:
        return math.nan
    # The trace of the inverse is within a factor of p of one over the smallest eigenvalue.
    if np.linalg.norm(inverse_root) ** -2 <= max(SINGULAR * largest, _VANISHING**2):
        return math.nan
    return float(((inverse_root @ explained) ** 2).mean())
