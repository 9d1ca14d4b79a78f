from scipy import optimize, stats


def t_quantile(probability, dof):
    """An upper quantile of Student's t. That of SciPy 1.11 has only eight correct digits."""
    return optimize.brentq(lambda t: stats.t.cdf(t, dof) - probability, -1, 1e4, xtol=1e-15)
