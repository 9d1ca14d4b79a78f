"""The terms after the bar of a formula: their levels, and the rows that are alone in one."""

import datetime
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastlr._core.effects.prepare import without_singletons
from fastlr._formula.evaluation import Labels, State, check_row_by_row, evaluate
from fastlr._formula.parsing import Expression, Term, label_of
from fastlr._formula.rows import Sample, Selection
from fastlr._formula.text import warn_of_near_duplicates
from fastlr._formula.variables import plain_labels, undefined
from fastlr._input.labels import Coded, code, objects
from fastlr._runtime.pickling import storable
from fastlr._solve.effects.within import Factors
from fastlr._types import Array


@storable("absorbed term")
@dataclass(frozen=True, slots=True, eq=False)
class AbsorbedTerm:
    """Its levels are the combinations of its columns' labels that have a row, in sorted order.

    They are numbered one column at a time. With c the number of a combination of the first j
    columns, adding label l of the next gives the position of c × len(labels[j]) + l in keys[j].
    """

    term: Term
    states: list[State]
    labels: list[Array]
    zones: list[str | None]  # of labels that are instants, which are held in UTC
    keys: list[Array]

    @property
    def name(self) -> str:
        return label_of(self.term)

    def levels_at(self, rows: Selection) -> Array:
        """The level of each row, matched by value; −1 where the fit has not seen it."""
        levels = np.zeros(0, np.intp)
        for j, (known, keys) in enumerate(zip(self.labels, self.keys, strict=True)):
            codes, labels = _labels(self.term[j], rows, dict(self.states[j])).coded
            places = np.append(_places(_storable(labels), known), -1)
            if j == 0:
                levels = _find(places, keys).take(codes)
            else:
                places = places.take(codes)
                pairs = levels.astype(np.int64) * len(known) + places
                levels = _find(np.where((levels < 0) | (places < 0), -1, pairs), keys)
        return levels

    def index(self) -> Any:
        """The levels, as a pandas index."""
        import pandas

        columns: list[Any] = []
        levels = np.arange(len(self.keys[-1]))
        for j, labels in reversed(list(enumerate(self.labels))):
            levels, places = np.divmod(self.keys[j][levels], len(labels))
            is_python = labels.dtype in (object, "M8[D]")
            column = labels[places].tolist() if is_python else labels[places]
            index = pandas.Index(column, name=self.term[j].label)
            zone = self.zones[j]
            columns.insert(0, index.tz_localize("UTC").tz_convert(zone) if zone else index)
        return columns[0] if len(columns) == 1 else pandas.MultiIndex.from_arrays(columns)


class Levels(NamedTuple):
    """The absorbed terms at the rows of a fit."""

    terms: list[AbsorbedTerm]
    factors: Factors
    counts: list[Array]  # of the rows in each level
    sample: Sample  # without the singletons
    n_singletons: int


def learn_levels(terms: tuple[Term, ...], sample: Sample) -> Levels:
    """Code the terms, and drop the rows that are alone in a level until none is."""
    learnt, codes, counts = map(
        list, zip(*(_learn(term, sample.rows) for term in terms), strict=True)
    )
    n_singletons = 0
    if any(each.min() == 1 for each in counts):
        is_kept = without_singletons(codes, counts)
        kept, dropped = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
        if not len(kept):
            most = max(learnt, key=lambda term: len(term.keys[-1]))
            raise ValueError(
                "No row is left once those that are alone in a level of an absorbed effect are "
                f"dropped. {most.name!r} has {len(most.keys[-1]):,} levels in "
                f"{len(sample.rows):,} rows."
            )
        for q, term in enumerate(learnt):
            left = counts[q] - np.bincount(codes[q][dropped], minlength=len(counts[q]))
            codes[q], used = _renumbered(codes[q].take(kept), left)
            learnt[q], counts[q] = (
                replace(term, keys=[*term.keys[:-1], term.keys[-1][used]]),
                left[used],
            )
        n_singletons = len(dropped)
        sample = narrowed(sample, kept)
    return Levels(learnt, Factors(codes, list(map(len, counts))), counts, sample, n_singletons)


def narrowed(sample: Sample, kept: Array) -> Sample:
    """The rows at these positions. The others count as dropped."""
    weights = None if sample.weights is None else sample.weights[kept]
    return Sample(
        sample.rows.narrow(kept), weights, sample.n_dropped + len(sample.rows) - len(kept)
    )


def _learn(term: Term, rows: Selection) -> tuple[AbsorbedTerm, Array, Array]:
    """The term, each row's level, and each level's number of rows."""
    learnt, levels = AbsorbedTerm(term, [], [], [], []), None
    for expression in term:
        state: State = {}
        found = _labels(expression, rows, state)
        codes, labels = found.coded
        if codes.min() < 0:
            raise undefined(expression, rows, int(codes.argmin()), "missing")
        check_row_by_row(expression, rows, state, found)
        cells = Coded(codes, np.arange(len(labels), dtype=np.int64))
        if levels is not None:
            cells = code(levels.astype(np.int64) * len(labels) + codes)
        counts = np.bincount(cells.codes, minlength=len(cells.labels))
        levels, used = _renumbered(cells.codes, counts)
        if found.is_text:
            warn_of_near_duplicates(expression.label, plain_labels(labels))
        learnt.states.append(state)
        learnt.labels.append(_storable(labels))
        learnt.zones.append(_zone(labels))
        learnt.keys.append(cells.labels[used])
    assert levels is not None
    return learnt, levels, counts[used]


def _labels(expression: Expression, rows: Selection, state: State) -> Labels:
    found = evaluate(expression, rows, state, as_labels=True)
    assert isinstance(found, Labels)
    return found


def _renumbered(codes: Array, counts: Array) -> tuple[Array, Array]:
    """The codes among the levels that have a row, and those levels."""
    used = np.flatnonzero(counts)
    if len(used) < len(counts):
        codes = (np.cumsum(counts > 0, dtype=np.intp) - 1).take(codes)
    return np.ascontiguousarray(codes, np.intp), used


def _storable(labels: Array) -> Array:
    """As an array of numbers, times or built-in objects, whichever library held them."""
    import pandas

    if labels.dtype != object:
        return labels
    if _zone(labels):
        return np.asarray(pandas.to_datetime(labels, utc=True).tz_localize(None))
    if len(labels) and all(type(label) is datetime.date for label in labels):
        return labels.astype("M8[D]")
    return objects(plain_labels(labels))


def _zone(labels: Array) -> str | None:
    """None unless the labels are instants. zoneinfo and pytz name a zone differently."""
    zone = getattr(labels[0], "tzinfo", None) if len(labels) else None
    if zone is None or not isinstance(labels[0], datetime.datetime):
        return None
    return str(getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC")


def _places(labels: Array, known: Array) -> Array:
    """The position of each label among the known ones, or −1."""
    if labels.dtype == known.dtype and np.array_equal(labels, known):
        return np.arange(len(known), dtype=np.intp)
    places = {label: place for place, label in enumerate(plain_labels(known))}
    return np.array([places.get(label, -1) for label in plain_labels(labels)], np.intp)


def _find(wanted: Array, keys: Array) -> Array:
    """The position of each in the sorted keys, or −1."""
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)
