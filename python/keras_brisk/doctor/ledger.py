"""The accounting. At every moment of `fit` exactly one phase is running, so the phases add up.

Steps cost it nothing. All of an epoch's loop is booked as dispatch, and each time that a slice is
closed, what libbrisk's own timesheet shows is moved out of that.
"""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from keras_brisk import _native
from keras_brisk.doctor.record import CALLBACK, INPUT_PHASES, Scope, Seconds, Slice, by_phase

# Python makes the next batch while a step runs. Only what outlasts the step is a wait.
FETCHING = "fetching"
_MOST_SLICES = 1024
# So many new modules mean that a library was loaded.
_LIBRARY_MODULES = 20


class Ledger:
    def __init__(self) -> None:
        self.books: dict[Scope, Seconds] = {}
        self.timeline: list[Slice] = []
        self.phase = "other"
        # Of a step on a device that does not keep the host waiting for it, as it was timed alone.
        self.step_seconds: list[float] = []
        self._open: Seconds = collections.defaultdict(float)
        self._since = self._start_end = perf_counter()
        self._timesheet = _native.timesheet()
        self._modules = len(sys.modules)

    @property
    def seconds_since_start(self) -> float:
        """Which is to say, since the first step."""
        return perf_counter() - self._start_end

    def enter(self, phase: str) -> str:
        """Gives the phase that it ends."""
        now, outer = perf_counter(), self.phase
        self._open[outer] += now - self._since
        self.phase, self._since = phase, now
        return outer

    @contextlib.contextmanager
    def aside(self, phase: str) -> Iterator[None]:
        """Programs that run within the block count as this phase too."""
        outer, before = self.enter(phase), _native.timesheet()
        try:
            yield
        finally:
            self.enter(outer)
            sheets = zip(self._timesheet, before, _native.timesheet(), strict=True)
            running, transfer, all_reduce = (mark + end - start for mark, start, end in sheets)
            self._timesheet = running, transfer, all_reduce

    def _move(self, source: str, target: str, seconds: float) -> float:
        seconds = max(0.0, min(seconds, self._open[source]))
        self._open[source] -= seconds
        self._open[target] += seconds
        return seconds

    def _share_out(self, loading: Seconds, busy_seconds: float) -> None:
        before, self._timesheet = self._timesheet, (after := _native.timesheet())
        if "dispatch" not in self._open:
            return
        running = after[0] - before[0]
        for stage, seconds in loading.items():
            self._move("dispatch", f"input:{stage}", seconds)
        if FETCHING in self._open:
            running -= self._move(FETCHING, "compute", running)
            self._move(FETCHING, "input:python", self._open[FETCHING])
        self._move("dispatch", "compute", running)
        self._move("compute", "transfer", after[1] - before[1])
        self._move("compute", "all-reduce", after[2] - before[2])
        # An accelerator computes while the host loads, without anyone waiting for it.
        if (unseen := busy_seconds - self._open["compute"] - self._open["transfer"]) > 0:
            waiting = sum(self._open[phase] for phase in INPUT_PHASES)
            for phase in INPUT_PHASES if waiting else ():
                self._move(phase, "compute", self._open[phase] * unseen / waiting)

    def close_slice(self, scope: Scope, steps: int = 0, loading: Seconds | None = None) -> None:
        """Books all since the last one. `loading` is what a data set has spent, by stage."""
        self.enter(self.phase)
        is_timed = self.step_seconds and scope == "train"
        self._share_out(loading or {}, steps * min(self.step_seconds) if is_timed else 0)
        closed = {phase: seconds for phase, seconds in self._open.items() if seconds > 0}
        self._open.clear()
        if scope == "validation":
            self._extend_timeline(Slice(0, by_phase({scope: closed})))
        else:
            self._extend_timeline(Slice(steps, closed))
        if scope == "start":
            self._start_end = self._since
        # A callback loads a library only once, as Keras's first checkpoint does TensorFlow.
        before, self._modules = self._modules, len(sys.modules)
        if self._modules - before >= _LIBRARY_MODULES:
            once = {phase: each for phase, each in closed.items() if phase.startswith(CALLBACK)}
            _add(self.books.setdefault("start", {}), once)
            closed = {phase: each for phase, each in closed.items() if phase not in once}
        _add(self.books.setdefault(scope, {}), closed)

    def _extend_timeline(self, latest: Slice) -> None:
        self.timeline.append(latest)
        if len(self.timeline) < _MOST_SLICES:
            return
        # Short neighbours merge, so that the whole run keeps about the same detail.
        longest = 4 * sum(sum(each.seconds.values()) for each in self.timeline) / _MOST_SLICES
        merged = self.timeline[:1]
        for each in self.timeline[1:]:
            if sum(merged[-1].seconds.values()) + sum(each.seconds.values()) > longest:
                merged.append(each)
            else:
                seconds = _add(dict(merged[-1].seconds), each.seconds)
                merged[-1] = Slice(merged[-1].steps + each.steps, seconds)
        self.timeline = merged


def _add(total: Seconds, more: Seconds) -> Seconds:
    for phase, seconds in more.items():
        total[phase] = total.get(phase, 0) + seconds
    return total


class TimedCallbacks(list[Any]):
    """For a CallbackList, whose every hook loops over its callbacks. Each turn is a phase."""

    def __init__(self, callbacks: list[Any], ledger: Ledger) -> None:
        super().__init__(callbacks)
        self._ledger = ledger

    def __iter__(self) -> Iterator[Any]:
        enter, outer = self._ledger.enter, self._ledger.phase
        try:
            for callback in self[:]:
                enter(CALLBACK + type(callback).__name__)
                yield callback
        finally:
            enter(outer)


class _Current(threading.local):
    ledger: Ledger | None = None


_current = _Current()


@contextlib.contextmanager
def keeping(ledger: Ledger) -> Iterator[None]:
    outer, _current.ledger = _current.ledger, ledger
    try:
        yield
    finally:
        _current.ledger = outer


def current() -> Ledger | None:
    """That of this thread's `fit`. None too in a callback or a generator, which pay for all."""
    ledger = _current.ledger
    return ledger if ledger is not None and ledger.phase in ("dispatch", "other") else None


def phase(name: str) -> contextlib.AbstractContextManager[None]:
    ledger = current()
    return contextlib.nullcontext() if ledger is None else ledger.aside(name)
