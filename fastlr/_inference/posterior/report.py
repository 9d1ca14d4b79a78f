"""From a posterior to the numbers of a `Summary`."""

import math

import numpy as np

from fastlr._inference.analysis import gaussian_log_likelihood, identified_in
from fastlr._inference.posterior.base import Posterior
from fastlr._inference.report import terms_of
from fastlr._inference.summary import Summary
from fastlr._input.intervals import t_multiplier
from fastlr._input.schema import Schema, list_some
from fastlr._runtime.blas import interruptibly


def summarise_posterior(
    posterior: Posterior, schema: Schema, level: float, alpha: float
) -> Summary:
    solution, first = posterior.solution, int(posterior.has_intercept)
    names = ["intercept"] * first + schema.display_names()
    known, sigma = identified_in(solution, posterior.has_intercept), posterior.sigma
    n_obs, dof = posterior.n_obs, posterior.df_residual
    coefficients = np.where(known, np.r_[solution.intercept[:first], solution.coef[0]], np.nan)
    errors, covariance = np.where(known, sigma * posterior.coefficient_scales(), np.nan), None
    if (root := posterior.root()) is not None:
        with np.errstate(all="ignore"):  # a variance may overflow where its root does not
            scaled = np.where(known, sigma * root, 0)
            covariance = interruptibly(len(names), lambda: scaled.T @ scaled)
        covariance[~known] = covariance[:, ~known] = np.nan
    with np.errstate(invalid="ignore"):  # with next to no degrees of freedom, t is infinite
        margin = t_multiplier(level, dof) * errors

    residual, defined = posterior.residual_norm, 1.0 if dof > 0 else math.nan
    unexplained = (residual / posterior.total_norm) ** 2 if posterior.total_norm else math.nan
    log_variance = 2 * math.log(residual) - math.log(n_obs) if residual else -math.inf
    likelihood = gaussian_log_likelihood(log_variance, n_obs, posterior.log_weight_sum) * defined
    parameters = n_obs - dof + 1
    return Summary(
        names=names,
        coefficients=coefficients,
        std_errors=errors,
        t_values=np.full(len(names), np.nan),
        p_values=np.full(len(names), np.nan),
        conf_int=np.column_stack([coefficients - margin, coefficients + margin]),
        covariance=covariance,
        sigma=sigma,
        sigma_mle=residual / math.sqrt(n_obs) * defined,
        rss=residual * residual,
        r_squared=1 - unexplained,
        adj_r_squared=1 - unexplained * (n_obs - first) / dof if dof > 0 else math.nan,
        f_statistic=math.nan,
        f_p_value=math.nan,
        log_likelihood=likelihood,
        aic=2 * parameters - 2 * likelihood,
        bic=math.log(n_obs) * parameters - 2 * likelihood,
        n_obs=n_obs,
        df_residual=dof,
        _title="Penalised least squares"
        + (f" for {schema.target_name}" if schema.target_name else "")
        + f", alpha {alpha:.6g}",
        _errors="posterior",
        _has_intercept=posterior.has_intercept,
        _level=level,
        _f_dof=(n_obs - dof - first, dof),
        _notes=tuple(_notes(posterior, [names[j] for j in np.flatnonzero(~known)])),
        _terms=terms_of(schema, first) if schema.term_sizes else {},
        _has_tests=False,
    )


def _notes(posterior: Posterior, unknown: list[str]) -> list[str]:
    notes = [
        "A penalty biases the estimates, so there are no tests. The errors and intervals read the "
        "penalty as a prior, and take alpha as known. The fit has "
        f"{posterior.n_obs - posterior.df_residual:,.2f} effective degrees of freedom."
    ]
    if unknown:
        notes.append(
            f"Determined by neither the data nor the penalty: {list_some(unknown)}. "
            "coef_ holds the solution of smallest norm, which is one of many."
        )
    if posterior.df_residual < 1:
        notes.append(
            "The fit leaves less than one residual degree of freedom, so sigma and the errors are "
            f"{'unreliable' if posterior.df_residual > 0 else 'undefined'}. Use a larger alpha."
        )
    if not (posterior.has_intercept or posterior.has_effects):
        notes.append("Without an intercept, R-squared measures the fit against zero.")
    return notes
