"""Generators, PyDatasets, tf.data and the like. The next batch is fetched while a step runs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter

from keras_brisk.src.training.batches import Batches, Progress, run_one_step
from keras_brisk.src.training.host_data import to_tensors
from keras_brisk.src.training.step import Step


class IteratedBatches(Batches):
    _source: Iterator[Any]
    _batch: Any = None
    _is_in_epoch = False

    def peek(self) -> Any:
        adapter = self._adapter
        # Workers that were started for this would give their batches to the first epoch.
        if isinstance(adapter, PyDatasetAdapter) and adapter.num_batches != 0:
            return to_tensors(adapter._standardize_batch(adapter.py_dataset[0]))
        for batch in adapter.get_numpy_iterator():
            return to_tensors(batch)
        raise ValueError("The data is empty: it gave no batch.")

    def rewind(self) -> None:
        # Keras's own trainers start with this call too, and some PyDatasets first shuffle in it.
        self._adapter.on_epoch_end()
        super().rewind()

    def begin_epoch(self) -> None:
        self._adapter.on_epoch_begin()
        self._is_in_epoch = True
        super().begin_epoch()

    def end_epoch(self) -> None:
        if self._steps_in_pass == self._length:
            # Lets the source see its end, which is when tf.data keeps a cache.
            next(self._source, None)
        self._is_in_epoch = False
        self._adapter.on_epoch_end()

    def close(self) -> None:
        if self._is_in_epoch and (workers := getattr(self._adapter, "enqueuer", None)):
            # They finish their queue before they stop, which Ctrl-C must not wait for.
            threading.Thread(target=workers.stop, daemon=True).start()

    def _begin_pass(self) -> None:
        self._source = iter(self._adapter.get_numpy_iterator())
        self._batch = None

    def _fetch(self) -> None:
        self._batch = to_tensors(next(self._source, None))

    def _has_batch(self) -> bool:
        if self._batch is None:
            self._fetch()
        return self._batch is not None

    def _run(self, step: Step, most_steps: int | None, collect: bool) -> Progress:
        batch, self._batch = self._batch, None
        # Nothing is fetched across the end of an epoch, where the source may change.
        is_last = self._steps_left == 1 or self._steps_in_pass + 1 == self._length
        return run_one_step(step, batch, collect, None if is_last else self._fetch)
