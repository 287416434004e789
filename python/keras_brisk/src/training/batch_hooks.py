"""The callbacks that have something to do before or after a batch."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from keras.src.callbacks import BackupAndRestore, CallbackList, ModelCheckpoint, ProgbarLogger
from keras.src.utils.python_utils import is_default

from keras_brisk.doctor.ledger import Ledger, TimedCallbacks


def _has_hook(callback: Any, phase: str, moment: str) -> bool:
    hooks = [f"on_{phase}_batch_{moment}", *[f"on_batch_{moment}"] * (phase == "train")]
    return not all(is_default(getattr(callback, hook, None)) for hook in hooks)


def _needs_every_batch(callback: Any) -> bool:
    """The progress bar makes do with some."""
    saves_by_epoch = (
        type(callback) in (BackupAndRestore, ModelCheckpoint) and callback.save_freq == "epoch"
    )
    return type(callback) is not ProgbarLogger and not saves_by_epoch


def _skip(*_: Any) -> None:
    pass


class BatchHooks(NamedTuple):
    on_begin: Callable[..., None]
    on_end: Callable[..., None]
    watchers: list[str]  # the names of those that must see every batch
    has_bar: bool

    @classmethod
    def of(cls, callbacks: Any, phase: str, ledger: Ledger | None) -> BatchHooks:
        """Each hook goes only to the callbacks that have it, since a step may be microseconds."""
        if type(callbacks) is not CallbackList:
            begin, end = (
                getattr(callbacks, f"on_{phase}_batch_{each}") for each in ("begin", "end")
            )
            return cls(begin, end, [type(callbacks).__name__], has_bar=False)
        hooks: list[Callable[..., None]] = []
        involved = {}
        for moment in ("begin", "end"):
            chosen = [each for each in callbacks.callbacks[:] if _has_hook(each, phase, moment)]
            involved.update({id(each): each for each in chosen})
            if not chosen:
                hooks.append(_skip)
                continue
            narrowed = copy.copy(callbacks)
            narrowed.callbacks = chosen if ledger is None else TimedCallbacks(chosen, ledger)
            hooks.append(getattr(narrowed, f"on_{phase}_batch_{moment}"))
        watchers = [type(each).__name__ for each in involved.values() if _needs_every_batch(each)]
        return cls(hooks[0], hooks[1], watchers, ProgbarLogger in map(type, involved.values()))
