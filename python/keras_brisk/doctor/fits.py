"""The visit to the `fit` that a thread is in, and what is kept of those that have ended."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from keras_brisk.doctor import ledger
from keras_brisk.doctor.visit import Chart, Limit, Visit


class Stopped(BaseException):
    """Ends a script under `brisk doctor`, past its handlers of ordinary errors."""


class _Current(threading.local):
    visit: Visit | None = None


_current = _Current()
_limit: Limit | None = None
# Of the fit that had that limit, however it ended.
stopped_chart: Chart | None = None
charts: weakref.WeakKeyDictionary[Any, Chart] = weakref.WeakKeyDictionary()


def stop_next_fit(limit: Limit | None) -> None:
    """It then ends by raising Stopped."""
    global _limit, stopped_chart
    _limit, stopped_chart = limit, None


def of_this_fit() -> Visit:
    assert _current.visit is not None
    return _current.visit


def is_in_fit() -> bool:
    return _current.visit is not None


def current() -> Visit | None:
    """That of this thread's `fit`, unless the caller is in one of its callbacks or generators."""
    return _current.visit if ledger.current() is not None else None


@contextlib.contextmanager
def _visiting(model: Any) -> Iterator[None]:
    global stopped_chart
    outer = _current.visit
    limit = None if outer else _limit
    visit = _current.visit = Visit(model, limit)
    try:
        with ledger.keeping(visit.ledger), visit.at_end:
            yield
    finally:
        _current.visit = outer
        if visit.training is not None:
            charts[model] = visit.close()
            stopped_chart = stopped_chart if limit is None else charts[model]
    if limit is not None:
        raise Stopped


def visited(fit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fit)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        with _visiting(model):
            return fit(model, *args, **kwargs)

    return call
