"""Packages that only some features need."""

from importlib import import_module
from typing import Any


def require(module: str, feature: str) -> Any:
    """Import a module, or say which package to install for the feature."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{feature} needs {package}: pip install {package}") from error
