import warnings


def fit_and_warnings(model, *data):
    """The fitted model, and every warning that the fit gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    return model, caught
