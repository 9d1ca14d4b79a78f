"""Run the installed scikit-learn's own tests with the classes of fastlr.linear_model swapped in.

Only the cases that pass with scikit-learn's classes count. Many of those test its functions and
never fit a class of ours, so the share among the rest is given too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import sklearn

REQUIRED_SHARE = {"test_base": 0.95, "test_ridge": 0.95, "test_coordinate_descent": 0.85}
TOOLS = Path(__file__).resolve().parent
SKLEARN = Path(sklearn.__file__).parent

Cases = dict[str, dict[str, Any]]


def run(module: str, record: Path, *options: str) -> None:
    """Run a module in a process of its own, with scikit-learn's settings for pytest, not ours."""
    command = [
        *(sys.executable, "-m", "pytest", str(SKLEARN / "linear_model" / "tests" / f"{module}.py")),
        *("-c", os.devnull, f"--rootdir={SKLEARN}", f"--confcutdir={SKLEARN}"),
        *("-p", "no:cacheprovider", "-p", "sklearn_plugin", f"--record={record}"),
        *("-q", "--tb=line", *options),
    ]
    path = os.pathsep.join([str(TOOLS), str(TOOLS.parent)])
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    if not record.exists():
        sys.exit(f"{done.stdout}{done.stderr}pytest did not run {module} to its end.")


def counted_cases(module: str, baselines: Path, selection: str) -> Cases:
    """The outcomes with our classes, of the cases that pass with scikit-learn's."""
    baseline = baselines / f"{sklearn.__version__}-{module}.json"
    if not baseline.exists():
        baselines.mkdir(parents=True, exist_ok=True)
        run(module, baseline)
    passing = [name for name, case in json.loads(baseline.read_text()).items() if case["passed"]]
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "swapped.json")
        run(module, record, "--swap", "-k", selection)
        ours = json.loads(record.read_text())
    if selection:
        return {name: ours[name] for name in passing if name in ours}
    missing = {"passed": False, "fits_ours": True, "error": "not collected"}
    return {name: ours.get(name, missing) for name in passing}


def describe_share(outcomes: list[bool]) -> str:
    share = f" ({sum(outcomes) / len(outcomes):.1%})" if outcomes else ""
    return f"{sum(outcomes)} of {len(outcomes)}{share}"


def report(module: str, cases: Cases) -> bool:
    """Print the shares and the failures, and return whether enough cases passed."""
    outcomes = [case["passed"] for case in cases.values()]
    fitting = [case["passed"] for case in cases.values() if case["fits_ours"]]
    print(f"{module}: {describe_share(outcomes)} pass, and {REQUIRED_SHARE[module]:.0%} must.")
    print(f"  Of those that fit a class of ours: {describe_share(fitting)}.")
    errors = defaultdict(list)
    for name, case in cases.items():
        if not case["passed"]:
            errors[name.partition("[")[0]].append(case["error"])
    for test, messages in errors.items():
        print(f"  {len(messages):3} x {test}: {messages[0][:160]}", flush=True)
    return bool(outcomes) and sum(outcomes) >= REQUIRED_SHARE[module] * len(outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"any of {', '.join(REQUIRED_SHARE)}")
    parser.add_argument("-k", default="", help="select cases, as in pytest")
    parser.add_argument(
        "--baselines",
        type=Path,
        default=TOOLS.parent / "build" / "sklearn-baselines",
        help="where the outcomes with scikit-learn's own classes are kept between runs",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.modules) - set(REQUIRED_SHARE):
        parser.error(f"unknown module {min(unknown)}")
    print(f"scikit-learn {sklearn.__version__}", flush=True)
    short = [
        module
        for module in arguments.modules or REQUIRED_SHARE
        if not report(module, counted_cases(module, arguments.baselines.resolve(), arguments.k))
    ]
    if short:
        sys.exit(f"Too few cases pass in {', '.join(short)}.")


if __name__ == "__main__":
    main()
