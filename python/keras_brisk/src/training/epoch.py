"""One epoch, which comes back to Python only as often as callbacks need."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Any, Literal

from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from keras_brisk.doctor import fits, labels, ledger
from keras_brisk.engine.device import device, finish
from keras_brisk.src.training.array_batches import SLICE_SECONDS, ArrayBatches
from keras_brisk.src.training.batch_hooks import BatchHooks
from keras_brisk.src.training.batches import Batches
from keras_brisk.src.training.dataset_batches import DatasetBatches
from keras_brisk.src.training.host_data import require_rows, to_arrays
from keras_brisk.src.training.iterated_batches import IteratedBatches
from keras_brisk.src.training.predictions import join

Phase = Literal["train", "test", "predict"]

_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}


def open_batches(
    model: Any,
    data: tuple[Any, Any, Any],
    batch_size: int | None,
    steps: int | None,
    shuffle: bool | str = False,
    class_weight: Any = None,
) -> Batches:
    for name, count in (("batch_size", batch_size), ("The number of steps", steps)):
        if count is not None and count < 0:
            raise ValueError(f"{name} cannot be negative, got {count}.")
    x, y, sample_weight = to_arrays(data)
    require_rows(x, y, sample_weight)
    iterator = EpochIterator(
        x, y, sample_weight, batch_size, steps, shuffle, class_weight, model.steps_per_execution
    )
    if iterator.data_adapter.num_batches == 0:
        raise ValueError(f"The data is empty: this {type(x).__name__} has no batches.")
    # Importing keras_brisk.data from here would be circular, and a data set has loaded it.
    if isinstance(x, getattr(sys.modules.get("keras_brisk.data.dataset"), "Dataset", ())):
        return DatasetBatches(iterator)
    is_arrays = type(iterator.data_adapter) is ArrayDataAdapter
    return ArrayBatches(iterator) if is_arrays else IteratedBatches(iterator)


def run_epoch(model: Any, phase: Phase, batches: Batches, callbacks: Any) -> list[Any]:
    """Gives every part of the predictions, or else a list of the last step's logs."""
    fit, is_asynchronous = fits.current(), device().chips > 0
    hooks = BatchHooks.of(callbacks, phase, None if fit is None else fit.ledger)
    on_begin, on_end, is_watched = hooks.on_begin, hooks.on_end, bool(hooks.watchers)
    if fit is not None and phase == "train":
        fit.batch_watchers = hooks.watchers
    make_step = getattr(model, f"make_{phase}_function")
    collect = phase == "predict"

    def run(most_steps: int | None) -> tuple[int, Any]:
        # A callback may have compiled the model again, which clears its step.
        return batches.run(getattr(model, f"{phase}_function") or make_step(), most_steps, collect)

    def run_execution() -> tuple[int, Any]:
        """Counts as whole even if the data ends, since that is what Keras tells callbacks."""
        left, parts = model.steps_per_execution, []
        while left and batches.has_next():
            steps, part = run(left)
            left -= steps
            parts.append(part)
        return model.steps_per_execution, join(parts) if collect else parts[-1]

    def log(done: int, result: Any) -> None:
        if is_asynchronous:
            with ledger.phase("compute"):
                finish()
        on_end(done - 1, {"outputs": result} if collect else result)

    # Logs keep an accelerator waiting, so they are read only if someone looks, and not too often.
    has_bar = is_watched or hooks.has_bar
    next_log, is_logged = 0.0, True
    make_step()
    results: list[Any] = []
    with contextlib.closing(batches), contextlib.ExitStack() as stack:
        batches.begin_epoch()
        if fit is not None:
            stack.enter_context(fit.attending(batches))
        stack.enter_context(labels.explaining(batches.labels))
        done = batches.steps_in_epoch
        while batches.has_next():
            on_begin(done)
            # The first step runs alone, so that the progress bar leaves compiling out of its rate.
            if is_watched:
                steps, result = run_execution()
            else:
                steps, result = run(1 if not done else fit.most_steps() if fit else None)
            done += steps
            if not collect:
                results.clear()
            results.append(result)
            if is_logged := is_watched or (has_bar and time.monotonic() >= next_log):
                log(done, result)
                next_log = time.monotonic() + SLICE_SECONDS
            if fit is not None:
                fit.after_steps()
            if getattr(model, _STOP_FLAGS[phase]):
                break
        if not is_logged:
            log(done, results[-1])
        batches.end_epoch()
    return results
