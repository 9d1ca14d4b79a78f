"""Axes, colours and clouds of points, as every plot uses them."""

import math
from typing import Any

import numpy as np

from fastlr._runtime.optional import require
from fastlr._types import Array

DATA, MODEL, GUIDE = "#2f6690", "#d1495b", "#777777"

MAX_POINTS = 5000  # more would hide one another, and are drawn as a density
_CELLS = (180, 130)  # of a density, across and up
_SPARSE_CELL = 2  # a cell with no more rows shows them one by one
# A new figure has wide rows for this many names, and narrow ones for up to that many.
_ROOMY_NAMES, _MAX_NAMES = 40, 150
_INCHES_PER_NAME = 0.14


def pyplot() -> Any:
    return require("matplotlib.pyplot", "fastlr.plot")


def axes_or_new(ax: Any, height: float = 4.2, width: float = 6.4) -> Any:
    if ax is None:
        return pyplot().subplots(figsize=(width, height), layout="constrained")[1]
    if not hasattr(ax, "plot") or not hasattr(ax, "set_xlabel"):
        raise TypeError(f"ax must be a matplotlib Axes, got {type(ax).__name__}.")
    return ax


def literal(name: Any) -> str:
    """A name that matplotlib will not read as mathematics."""
    return str(name).replace("$", r"\$")


def brief(name: Any, most: int = 60) -> str:
    """A literal name, without its middle if it would crowd out the picture."""
    text = " ".join(str(name).splitlines())
    if len(text) > most:
        head = most // 4  # the end tells the levels of a factor apart
        text = f"{text[:head]}…{text[head + 1 - most :]}"
    return literal(text)


def axes_of_names(ax: Any, names: list[str], least_height: float = 0) -> Any:
    """Axes with a row for each name, from the top down. A new figure is made to fit them."""
    ticks, count = [brief(name) for name in names], len(names)
    is_crowded = count > _ROOMY_NAMES
    longest = max(map(len, ticks), default=0) * (0.065 if is_crowded else 0.08)
    height = max(0.25 * min(count, _ROOMY_NAMES), _INCHES_PER_NAME * min(count, _MAX_NAMES))
    height = max(height, least_height)
    is_new, ax = ax is None, axes_or_new(ax, 1.3 + height, max(6.4, 4.6 + longest))
    inches = height if is_new else ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    step = max(1, math.ceil(count * _INCHES_PER_NAME / max(inches, _INCHES_PER_NAME) - 1e-9))
    ax.set_yticks(np.arange(count)[::step], ticks[::step], fontsize=8 if is_crowded else None)
    ax.set_ylim(count - 0.4, -0.6)
    ax.grid(axis="y", alpha=0.25)
    ax.tick_params(axis="x", top=is_crowded, labeltop=is_crowded)
    return ax


def legend_of_names(ax: Any, lines: list[Any], names: list[str], **options: Any) -> None:
    """A legend that keeps a name which starts with an underscore, as older matplotlib does not."""
    legend = ax.legend(lines, ["name"] * len(lines), **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def cloud(ax: Any, x: Array, y: Array, cells_up: int = _CELLS[1]) -> None:
    """A scatter plot. Many rows become a density, in which a lone row still shows as a point."""
    shown = np.isfinite(x) & np.isfinite(y)
    if not shown.all():
        x, y = x[shown], y[shown]
    if len(x) <= MAX_POINTS:
        size = float(np.clip(400 / np.sqrt(len(x) + 1), 6, 22))
        ax.scatter(x, y, s=size, color=DATA, alpha=0.65 if len(x) < 500 else 0.4, linewidths=0)
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    (columns, x_edges), (rows, y_edges) = bins(x, _CELLS[0]), bins(y, cells_up)
    cells = rows * _CELLS[0] + columns
    counts = np.bincount(cells, minlength=_CELLS[0] * cells_up)
    lone = (counts <= _SPARSE_CELL)[cells]
    ax.scatter(x[lone], y[lone], s=7, color=DATA, alpha=0.8, linewidths=0, rasterized=True)
    mesh = ax.pcolormesh(
        x_edges,
        y_edges,
        np.ma.masked_less_equal(counts, _SPARSE_CELL).reshape(cells_up, -1),
        cmap=LinearSegmentedColormap.from_list("density", ["#a3bfd6", DATA, "#12304a"]),
        norm=LogNorm(_SPARSE_CELL, max(counts.max(), 10 * _SPARSE_CELL)),
        edgecolors="face",  # or the single column of a discrete value could shrink to a hair
        linewidth=0.6,
        rasterized=True,
    )
    # A mesh would otherwise take away the margins, and the outermost rows with them.
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()


def bins(values: Array, count: int) -> tuple[Array, Array]:
    """The cell of each value, and the edges of the cells."""
    low, high = values.min(), values.max()
    if low == high:
        low, high = low - (abs(low) or 1) / 20, high + (abs(high) or 1) / 20
    cells = ((values - low) / (high - low) * count).astype(np.intp)
    return np.minimum(cells, count - 1, out=cells), np.linspace(low, high, count + 1)
