"""The doctor's presence at one call of `fit`."""

from __future__ import annotations

import collections
import contextlib
import math
import os
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_brisk.doctor import facts, ledger, non_finite, text
from keras_brisk.doctor.record import Compile, Count, Record, Scope, Seconds
from keras_brisk.doctor.rules import diagnose
from keras_brisk.engine.executable import Executable
from keras_brisk.messages import say

if TYPE_CHECKING:
    from keras_brisk.src.training.batches import Batches
    from keras_brisk.src.training.step import Step

_SLICE_SECONDS = 0.05
_FIRST_LOOK_SECONDS = 60
# Reading an accelerator's sentinel makes the host wait for it.
_SENTINEL_SECONDS = 1
_KEPT_COMPILES = 256
_URGENT_SHARE, _URGENT_SECONDS = 0.2, 0.5
# Less than this, after the first step, is too little to judge a long run by.
_EVIDENCE_SECONDS = 0.25
_FEWEST_STEPS = 3


class Limit(NamedTuple):
    """Where `brisk doctor` ends a run. Validation gets a quarter of the steps and the seconds."""

    steps: float = math.inf
    seconds: float = math.inf
    epochs: float = math.inf


class Chart(NamedTuple):
    """What outlasts a visit. It holds neither the model nor its data."""

    record: Callable[[], Record]
    step: Executable | None


class Tally:
    """The steps of training, or of validation."""

    def __init__(self, batches: Batches, epochs: int) -> None:
        self.batches = batches
        self.steps = 0
        self.seconds = 0.0
        self.is_cut_short = False
        self._epochs = epochs
        self._steps_in_epoch = batches.whole_epoch
        self._loaded = batches.loading_seconds()

    def new_loading(self) -> Seconds:
        before, self._loaded = self._loaded, self.batches.loading_seconds()
        return {stage: seconds - before[stage] for stage, seconds in self._loaded.items()}

    def end_epoch(self) -> None:
        if not self.is_cut_short:
            self._steps_in_epoch = self._steps_in_epoch or self.batches.steps_in_epoch

    @property
    def count(self) -> Count:
        return Count(self.steps, self._steps_in_epoch and self._steps_in_epoch * self._epochs)


class Visit:
    def __init__(self, model: Any, limit: Limit | None) -> None:
        self.model = model
        self.ledger = ledger.Ledger()
        self.training: Tally | None = None
        self.validation: Tally | None = None
        self.epochs = Count(0, 0)
        self.compiles: collections.deque[Compile] = collections.deque(maxlen=_KEPT_COMPILES)
        self.compile_count = 0
        self.batch_watchers: list[str] = []
        self.step: Executable | None = None
        self.host_op: str | None = None
        self.has_warned = False
        self.at_end = contextlib.ExitStack()
        self._limit = limit
        self._epoch = 0
        self._tally: Tally | None = None  # of the loop that is running
        self._counted = 0  # of its steps
        self._slice_start = self._next_slice = self._next_reading = 0.0
        self._next_look = perf_counter() + _FIRST_LOOK_SECONDS
        self._may_speak = limit is None and os.environ.get("BRISK_DOCTOR") != "0"

    def plan(self, batches: Batches, validation: Batches | None, epochs: range, freq: Any) -> None:
        self._epoch, self.epochs = epochs.start, Count(0, len(epochs))
        self.training = Tally(batches, len(epochs))
        batches.watch_for_repeats(True)
        if validation is not None:
            if isinstance(freq, list):
                due = sum(number - 1 in epochs for number in freq)
            else:  # Keras refuses all but a whole number
                due = len(epochs) // freq if isinstance(freq, int) else 0
            self.validation = Tally(validation, due)

    def time(self, callbacks: Any) -> None:
        self.at_end.callback(setattr, callbacks, "callbacks", callbacks.callbacks)
        callbacks.callbacks = ledger.TimedCallbacks(callbacks.callbacks, self.ledger)

    def note_compile(self, shapes: list[list[int]]) -> None:
        self.compile_count += 1
        is_validation = self._tally is not self.training and self._tally is not None
        self.compiles.append(
            Compile(is_validation, self.training.steps if self.training else 0, shapes)
        )

    @property
    def _scope(self) -> Scope:
        if self.training is None or not self.training.steps:
            return "start"
        return "epoch" if self._tally is None else "train" if self.is_training else "validation"

    @property
    def is_training(self) -> bool:
        return self._tally is self.training

    @property
    def _running_step(self) -> Step | None:
        step: Step | None = getattr(
            self.model, "train_function" if self.is_training else "test_function"
        )
        return step

    def _close_slice(self) -> None:
        tally, scope, now = self._tally, self._scope, perf_counter()
        if tally is None:
            self.ledger.close_slice(scope)
        else:
            steps = tally.batches.steps_in_epoch - self._counted
            self.ledger.close_slice(scope, steps, tally.new_loading())
            self._counted += steps
            tally.steps += steps
            tally.seconds += (now - self._slice_start) * (scope != "start")
        self._slice_start = now
        self._next_slice = now + (_SLICE_SECONDS if self._limit is None else 0)

    @contextlib.contextmanager
    def attending(self, batches: Batches) -> Iterator[None]:
        """Around an epoch's loop, which has begun already."""
        self._close_slice()
        is_training = self.training is not None and batches is self.training.batches
        tally = self.training if is_training else self.validation
        if tally is None or tally.batches is not batches:
            tally = Tally(batches, 0)  # of an evaluate that a subclass has written
        self._tally, self._counted = tally, batches.steps_in_epoch
        tally.new_loading()
        if not tally.steps:
            self._next_slice = 0
        if not self.has_warned and (step := self._running_step):
            step.sentinel.arm()
        self.ledger.enter("dispatch")
        try:
            yield
            self._read_sentinel()
            tally.end_epoch()
        finally:
            self.ledger.enter("other")
            self._close_slice()
            self._tally = None

    def most_steps(self) -> int | None:
        """For the next call of the loop in C."""
        if self._limit is None or self._tally is None or self._limit.steps == math.inf:
            return None
        return max(1, int(self._limit.steps / (1 if self.is_training else 4)) - self._tally.steps)

    def after_steps(self) -> None:
        if (now := perf_counter()) < self._next_slice:
            return
        if self.is_training and (step := self._running_step):
            self._note_step(step)
        self._close_slice()
        if now > self._next_reading:
            self._read_sentinel()
        if now > self._next_look and self._may_speak:
            self._look()
        if self._limit is not None and self._tally is not None:
            self._enforce(self._limit, self._tally)

    def _note_step(self, step: Step) -> None:
        """Keeps the program for a full batch."""
        self.host_op, latest = step.host_op, step.latest
        if latest is None or self.step is None or latest.rows >= self.step.rows:
            self.step = latest

    def _enforce(self, limit: Limit, tally: Tally) -> None:
        part = 1 if self.is_training else 1 / 4
        is_late = tally.seconds >= limit.seconds * part and tally.steps >= _FEWEST_STEPS
        if is_late or tally.steps >= limit.steps * part:
            setattr(self.model, "stop_training" if self.is_training else "stop_evaluating", True)
            tally.is_cut_short = True

    def _read_sentinel(self) -> None:
        self._next_reading = perf_counter() + _SENTINEL_SECONDS
        step = self._running_step
        if self.has_warned or step is None or self._tally is None:
            return
        if since := step.sentinel.steps_since():
            batches = self._tally.batches
            number = batches.steps_in_epoch - since
            self.warn(non_finite.cause_in_hindsight(batches, number), number)

    @property
    def step_that_runs(self) -> Executable | None:
        """Without the frozen part, if that is cached."""
        cache = self.training.batches.frozen_cache if self.training else None
        return (cache.rest if cache else None) or self.step

    @property
    def batches(self) -> Batches | None:
        return None if self._tally is None else self._tally.batches

    def warn(self, cause: str, step: int | None) -> None:
        """Of a loss that is not finite."""
        if not self.has_warned:
            self.has_warned = True
            kind = "step" if self.is_training else "validation step"
            place = "in" if step is None else f"at {kind} {step + 1} of"
            non_finite.warn(f" {place} epoch {self._epoch + 1}", cause)

    def end_epoch(self, logs: dict[str, Any]) -> None:
        if isinstance(loss := logs.get("loss"), float) and not math.isfinite(loss):
            self.warn(non_finite.UNKNOWN_CAUSE, None)
        self._epoch += 1
        self.epochs = self.epochs._replace(done=self.epochs.done + 1)
        if self.epochs.done == 1 and self.training is not None:
            self.training.batches.watch_for_repeats(False)
        if self._may_speak and self._look():
            self._may_speak = False
        if self._limit is not None and self.epochs.done >= self._limit.epochs:
            self.model.stop_training = True

    def _look(self) -> bool:
        """Says the top finding, if it is worth an interruption. False if it is too soon to tell."""
        self._next_look = math.inf
        if self.ledger.seconds_since_start < _EVIDENCE_SECONDS:
            return False
        self._close_slice()
        record = facts.chart_of(self, is_over=False)()
        least = max(_URGENT_SHARE * record.spent(), _URGENT_SECONDS)
        if (findings := diagnose(record)) and findings[0].seconds_saved >= least:
            self._may_speak = False
            say(text.notice(record, findings[0]))
        return True

    def close(self) -> Chart:
        self._close_slice()
        return Chart(facts.chart_of(self, is_over=self._limit is None), self.step_that_runs)
