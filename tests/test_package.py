import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastlr

pytestmark = pytest.mark.system

PACKAGE = Path(fastlr.__file__).parent


def run(code, cwd=PACKAGE.parent, **variables):
    ours = ("FASTLR_NUM_THREADS", "FASTLR_SIMD", "OMP_NUM_THREADS", "PYTHONPATH")
    env = {name: value for name, value in os.environ.items() if name not in ours} | variables
    done = subprocess.run([sys.executable, "-c", code], cwd=cwd, env=env, capture_output=True)
    return (done.stdout + done.stderr).decode().strip()


def test_importing_and_fitting_load_nothing_heavy():
    code = """
import sys, fastlr
fastlr.LinearRegression().fit([[0], [1]], [1, 2]).predict([[2]])
heavy = "sklearn pandas polars narwhals matplotlib dask tqdm scipy.stats".split()
print([name for name in heavy if name in sys.modules])
"""
    assert run(code) == "[]"


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fastlr", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    assert "make build" in run("import fastlr", cwd=tmp_path)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"FASTLR_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, "3 "),
        ({"OMP_NUM_THREADS": "5,1", "FASTLR_SIMD": "baseline"}, "5 baseline"),
        ({"FASTLR_NUM_THREADS": "0"}, "FASTLR_NUM_THREADS must be a positive integer"),
        ({"FASTLR_SIMD": "mmx"}, "FASTLR_SIMD must be one of"),
    ],
)
def test_defaults_from_the_environment(variables, expected):
    code = "import fastlr; info = fastlr.build_info(); print(info['threads'], info['simd'])"
    assert expected in run(code, **variables)


def test_the_limit_that_a_cluster_sets_for_its_workers_does_not_reach_the_parent():
    code = """
import os, fastlr
os.environ["OMP_NUM_THREADS"] = "1"
print(fastlr.build_info()["threads"])
"""
    assert run(code, OMP_NUM_THREADS="3") == "3"
