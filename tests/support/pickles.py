"""Read a pickle without running any of fastlr, which fails unless all that it holds is plain."""

import io
import pickle
from importlib import import_module

import numpy as np


class Stored:
    """Stands in for a public class, and keeps the state just as the pickle holds it."""

    def __setstate__(self, state):
        self.state = state


class PlainUnpickler(pickle.Unpickler):
    """Admits only built-in types, NumPy arrays and public classes, and runs none of our code."""

    def find_class(self, module, name):
        if module in ("fastlr", "fastlr.linear_model") and name in import_module(module).__all__:
            return Stored
        if (module, name) == ("fastlr._inference.influence", "Influence"):  # has no public name
            return Stored
        arrays = name in ("ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar")
        assert arrays and module.startswith("numpy"), f"{module}.{name}"
        return super().find_class(module, name)


def layout(value):
    """The names, tags, types and dimensions in a pickled state, without the numbers."""
    if isinstance(value, dict):
        return {
            k: v if k in ("__fastlr__", "format_version") else layout(v) for k, v in value.items()
        }
    if isinstance(value, np.ndarray):
        return value.dtype.kind, value.ndim
    if isinstance(value, list | tuple):
        return type(value), [layout(item) for item in value]
    return type(value)


def stored_layout(pickled):
    return layout(PlainUnpickler(io.BytesIO(pickled)).load().state)
