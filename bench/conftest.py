"""`pytest bench` prints times, errors and ratios as it goes. A missed target fails nothing."""

from collections.abc import Callable, Iterator
from typing import Any

import pytest

import fastlr
from bench.support.harness import OURS, Comparison, time_side_by_side

_comparisons: list[Comparison] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--smoke", action="store_true", help="tiny sizes, to check that suites run")


@pytest.fixture
def size(request: pytest.FixtureRequest) -> Callable[..., int]:
    """`size(n)` is n, or under --smoke at most `smoke`."""
    shrink = request.config.getoption("--smoke")
    return lambda n, smoke=2000: min(n, smoke) if shrink else n


@pytest.fixture
def compare(
    request: pytest.FixtureRequest, benchmark: Any, capsys: pytest.CaptureFixture
) -> Iterator[Callable[..., Comparison]]:
    """`compare(work, {"fastlr": call, peer: call, ...}, error=f)`, where f judges a result.

    pytest-benchmark records our own call in a test's first comparison, for --benchmark-save and
    --benchmark-compare.
    """
    smoke = request.config.getoption("--smoke")
    first = len(_comparisons)

    def run(
        work: str,
        contenders: dict[str, Callable[[], Any]],
        error: Callable[[Any], float] | None = None,
    ) -> Comparison:
        rounds, budget = (1, 0.0) if smoke else (3, 0.3)
        comparison = Comparison(work, time_side_by_side(contenders, error, rounds, budget))
        if OURS in contenders and len(_comparisons) == first:
            repeats = 1 if smoke else min(100, 1 + int(budget / comparison.seconds()))
            benchmark.pedantic(contenders[OURS], rounds=repeats)
            benchmark.extra_info.update({n: vars(t) for n, t in comparison.timings.items()})
        _comparisons.append(comparison)
        return comparison

    yield run
    with capsys.disabled():
        for comparison in _comparisons[first:]:
            print("\n", *comparison.render(), sep="\n", flush=True)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    smoke = config.getoption("--smoke")
    terminalreporter.section("smoke run: the figures mean nothing" if smoke else "missed targets")
    terminalreporter.line(str(fastlr.build_info()))
    for comparison in _comparisons:
        for line in comparison.lines:
            if line.startswith("MISSED"):
                terminalreporter.line(f"{comparison.work}: {line}")
