"""One pass over the batches, which comes back to Python only as often as callbacks need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from keras.src.callbacks import CallbackList, ProgbarLogger
from keras.src.utils.python_utils import is_default

from keras_brisk.src.training.batches import Batches, Step

Phase = Literal["train", "test", "predict"]

_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}


def _watch_batches(callbacks: Any, phase: Phase) -> bool:
    """Whether any of them must see every batch. The progress bar makes do with some."""
    hooks = [f"on_{phase}_batch_begin", f"on_{phase}_batch_end"]
    if phase == "train":
        hooks += ["on_batch_begin", "on_batch_end"]
    return type(callbacks) is not CallbackList or any(
        not is_default(getattr(callback, hook, None))
        for callback in callbacks.callbacks
        if type(callback) is not ProgbarLogger
        for hook in hooks
    )


def run_epoch(
    model: Any, phase: Phase, get_step: Callable[[], Step], batches: Batches, callbacks: Any
) -> list[Any]:
    """Gives every part of the predictions, or else a list of the last step's logs.

    The step is fetched anew each time, because a callback may compile the model again.
    """
    on_begin = getattr(callbacks, f"on_{phase}_batch_begin")
    on_end = getattr(callbacks, f"on_{phase}_batch_end")
    period = model.steps_per_execution if _watch_batches(callbacks, phase) else None
    collect = phase == "predict"
    results: list[Any] = []
    done = 0
    batches.begin_epoch()
    while batches.has_next():
        on_begin(done)
        # The first step runs alone, so that the progress bar can leave compiling out of its rate.
        goal = done + period if period else 1 if done == 0 else None
        while True:
            steps, result = batches.run(get_step(), goal and goal - done, collect)
            done += steps
            results[len(results) if collect else 0 :] = [result]
            if goal is None or done == goal or not batches.has_next():
                break
        on_end(done - 1, {"outputs": result} if collect else result)
        if getattr(model, _STOP_FLAGS[phase]):
            break
    return results
