"""The public interface. A release may add to these lists, and may never change what is there."""

import dataclasses
import inspect
from pathlib import Path

import pytest
import sklearn.linear_model

import fastlr
from fastlr import linear_model

PINNED = Path(__file__).with_name("signatures.txt").read_text(encoding="utf-8").splitlines()
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fastlr, fastlr.plot, linear_model)
    for name in module.__all__
}


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for name, p in found.parameters.items() if name != "self"]
    return inspect.Signature(bare)


def adapter_interface(name, adapter):
    """Its parameters and its other methods follow the installed version of scikit-learn."""
    assert issubclass(adapter, getattr(sklearn.linear_model, adapter.__name__))
    yield f"{name}: extends sklearn.linear_model.{adapter.__name__}"
    for member, value in inspect.getmembers(adapter, inspect.isfunction):
        if member[0] != "_" and value.__module__.startswith("fastlr"):
            yield f"{name}.{member}{signature(value)}"


def interface():
    for name, thing in PUBLIC.items():
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield f"{name}: {', '.join(base.__name__ for base in thing.__bases__)}"
            continue
        if thing.__module__ == linear_model.__name__:
            yield from adapter_interface(name, thing)
            continue
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{f.name}" for f in dataclasses.fields(thing) if f.name[0] != "_")
        elif thing is not fastlr.FormulaFit:  # which only fit_formula makes
            yield f"{name}{signature(thing)}"
        for member, value in inspect.getmembers(thing) if inspect.isclass(thing) else ():
            if member[0] != "_" and inspect.isfunction(value):
                yield f"{name}.{member}{signature(value)}"


def test_the_interface_is_the_pinned_one():
    assert sorted(interface()) == PINNED


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example(name):
    assert "Examples\n--------\n" in inspect.getdoc(PUBLIC[name])
