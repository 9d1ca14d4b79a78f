"""Time contenders side by side, and keep the results for the closing table."""

import gc
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

OURS = "fastlr"

# OpenBLAS and OpenMP threads spin for a while after a call, and would slow the next contender.
SETTLE_SECONDS = 0.25


@dataclass
class Timing:
    seconds: float
    error: float | None = None


@dataclass
class Comparison:
    """One piece of work: its timings by contender, and the targets that they meet or miss."""

    work: str
    timings: dict[str, Timing] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def seconds(self, name: str = OURS) -> float:
        return self.timings[name].seconds

    def add_once(
        self, name: str, call: Callable[[], Any], error: Callable[[Any], float] | None
    ) -> None:
        """Time a contender that takes seconds by a single call."""
        self.timings |= time_side_by_side({name: call}, error, rounds=1, budget=0.0)

    def faster_than(self, *peers: str, times: float) -> None:
        """Target: at least `times` as fast as the fastest of the peers that ran."""
        ran = [peer for peer in peers if peer in self.timings]
        if not ran:
            self.note(f"not measured: {' and '.join(peers)} did not run")
            return
        peer = min(ran, key=self.seconds)
        self.at_least(f"times as fast as {peer}", self.seconds(peer) / self.seconds(), times)

    def at_least(self, what: str, value: float, target: float) -> None:
        self._verdict(value >= target, f"{value:.3g} {what} (target: at least {target:g})")

    def at_most(self, what: str, value: float, target: float) -> None:
        self._verdict(value <= target, f"{value:.3g} {what} (target: at most {target:g})")

    def note(self, text: str) -> None:
        self.lines.append(f"       {text}")

    def _verdict(self, met: bool, text: str) -> None:
        self.lines.append(f"{'met   ' if met else 'MISSED'} {text}")

    def render(self) -> list[str]:
        rows = [self.work]
        for name, timing in self.timings.items():
            ratio = f"{timing.seconds / self.seconds():9.2f}x" if OURS in self.timings else ""
            error = "" if timing.error is None else f"   error {timing.error:.1e}"
            rows.append(f"  {name:<38}{timing.seconds * 1e3:12.4f} ms{ratio}{error}")
        return rows + [f"  {line}" for line in self.lines]


def best_time(call: Callable[[], Any], budget: float) -> tuple[float, Any]:
    """The shortest time of as many calls as fit in `budget` seconds, and the last result."""
    gc.collect()
    time.sleep(SETTLE_SECONDS)
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        result = call()
        stop = time.perf_counter()
        best = min(best, stop - start)
        if stop > deadline:
            return best, result


def time_side_by_side(
    contenders: dict[str, Callable[[], Any]],
    error: Callable[[Any], float] | None,
    rounds: int,
    budget: float,
) -> dict[str, Timing]:
    """Contenders take turns, so that a noisy spell does not fall on one of them alone."""
    timings = {name: Timing(float("inf")) for name in contenders}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for turn in range(rounds):
            for name, call in contenders.items():
                timing = timings[name]
                if turn and timing.seconds > 5:  # long enough to have averaged its own noise
                    continue
                seconds, result = best_time(call, budget)
                timing.seconds = min(timing.seconds, seconds)
                if error is not None and turn == 0:
                    timing.error = float(error(result))
    return timings
