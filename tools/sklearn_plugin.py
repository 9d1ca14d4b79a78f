"""The pytest plugin behind sklearn_tests.py: it swaps the classes, and records each case."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import sklearn.linear_model


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--swap", action="store_true", help="use the classes of fastlr.linear_model")
    parser.addoption("--record", type=Path, help="the JSON file for the outcomes")


def pytest_configure(config: pytest.Config) -> None:
    recorder = Recorder(config.getoption("record"))
    config.pluginmanager.register(recorder)
    if config.getoption("swap"):
        import fastlr.linear_model

        # The test modules import these names from here, and have not been imported yet.
        for name in fastlr.linear_model.__all__:
            ours = getattr(fastlr.linear_model, name)
            ours.fit = recorder.watched(ours.fit)
            setattr(sklearn.linear_model, name, ours)


class Recorder:
    """Notes of each case whether it passed, whether it fitted a class of ours, and its error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cases: dict[str, dict[str, Any]] = {}
        self.case: dict[str, Any] = {}

    def watched(self, fit: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fit)
        def noting_fit(*args: Any, **kwargs: Any) -> Any:
            self.case["fits_ours"] = True
            return fit(*args, **kwargs)

        return noting_fit

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.case = {"passed": False, "fits_ours": False, "error": ""}
        self.cases[nodeid.partition("::")[2]] = self.case

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else report.outcome
            self.case.update(passed=False, error=" ".join(message.split()))
        elif report.when == "call":
            self.case["passed"] = True

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self.path.write_text(json.dumps(self.cases))
