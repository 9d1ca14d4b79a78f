import warnings

from sklearn.utils.estimator_checks import check_estimator


def assert_passes_sklearn_checks(estimator, excused=()):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed" and result["check_name"] not in excused
    }
    assert len(results) > 40
    assert not failed
