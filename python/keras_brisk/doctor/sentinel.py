"""Noticing, from within a step, the first loss that is not finite."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from keras_brisk.engine import primitives as ir
from keras_brisk.engine.cell import Cell
from keras_brisk.engine.tensor import Tensor
from keras_brisk.engine.trace import Trace, active_trace

_CHECK = "the count of losses that are not finite"


def _number(value: int) -> Tensor:
    return Tensor.from_numpy(np.array(value, np.int32))


class Sentinel:
    """If it halts, that loss fails a check. The weights are then as they were, and can be examined
    before the step is run again. Where runs are asynchronous or in step with other processes, it
    only counts the steps since.
    """

    def __init__(self, halts: bool) -> None:
        self._halts = halts
        self._cell = Cell(_number(halts))
        self.is_armed = True

    def arm(self) -> None:
        if not self.is_armed or not self._halts:
            self._cell.set(_number(self._halts))
            self.is_armed = True

    def disarm(self) -> None:
        self._cell.set(_number(0))
        self.is_armed = False

    def steps_since(self) -> int:
        """With the step of that loss itself. 0 if there was none."""
        return 0 if self._halts else int(self._cell.get())

    def guard(self, trace: Trace, loss: Tensor) -> None:
        is_finite = ir.apply("lt", ir.apply("abs", loss), ir.scalar(math.inf, loss.dtype))
        is_bad, state = ir.convert(ir.apply("not", is_finite), "int32"), trace.read(self._cell)
        if self._halts:
            # What is added is 0, and keeps the check from being dropped as unused.
            change = ir.check_range(ir.apply("mul", is_bad, state), 0, 1, _CHECK)
        else:
            change = ir.apply("max", is_bad, ir.apply("sign", state))
        trace.assign(self._cell, ir.apply("add", state, change))


def has_halted(error: Exception) -> bool:
    return str(error).startswith(_CHECK)


class _Watch(threading.local):
    watcher: Callable[[Tensor], None] | None = None
    watches_gradients = False


_watch = _Watch()


@contextlib.contextmanager
def watching(watcher: Callable[[Tensor], None], gradients: bool = True) -> Iterator[None]:
    """It gets the first loss of the block. With `gradients`, that of any gradient counts."""
    outer = _watch.watcher, _watch.watches_gradients
    _watch.watcher, _watch.watches_gradients = watcher, gradients
    try:
        yield
    finally:
        _watch.watcher, _watch.watches_gradients = outer


def watch(loss: object, is_of_gradient: bool = False) -> None:
    """A later loss is left alone, since a check after an update would make the step copy it."""
    watcher, trace = _watch.watcher, active_trace()
    if watcher is None or (is_of_gradient and not _watch.watches_gradients):
        return
    is_nested = trace is not None and (trace.parent is not None or trace.condition is not None)
    if isinstance(loss, Tensor) and not loss.shape and "float" in loss.dtype and not is_nested:
        _watch.watcher = None
        watcher(loss)
