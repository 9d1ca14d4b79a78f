import warnings

import fastlr


def fit_and_warnings(model, *data):
    """The fitted model, and every warning that the fit gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    return model, caught


def quietly(function, *arguments, **options):
    """Call a function that may give a `RankWarning`, which is otherwise an error in tests."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastlr.RankWarning)
        return function(*arguments, **options)
