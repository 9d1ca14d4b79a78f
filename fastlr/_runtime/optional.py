"""Packages that only some features need."""

import sys
from importlib import import_module
from typing import Any


def require(module: str, feature: str, package: str | None = None) -> Any:
    """Import a module, or say which package to install for the feature."""
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise ImportError(f"{feature} needs {package}: pip install {package}") from error


def is_sparse(value: Any) -> bool:
    """Whether it is a SciPy sparse matrix, without paying to import `scipy.sparse`."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))
