"""Arrays, from which the C loop gathers each batch straight into the step's buffers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from keras.src.backend import config
from numpy.typing import NDArray

from keras_brisk import _native
from keras_brisk.engine.device import DTYPE_NUMBERS, TensorType, dtype_name
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import canonical, convert_to_tensor, is_float
from keras_brisk.src.training.batches import Batches, Progress, run_one_step
from keras_brisk.src.training.building import as_symbols
from keras_brisk.src.training.host_data import by_rows, to_dense
from keras_brisk.src.training.predictions import Column
from keras_brisk.src.training.step import Step
from keras_brisk.src.transforms import Specialization, flatten

# How long the C loop runs before Python gets to draw the progress bar and notice Ctrl-C.
SLICE_SECONDS = 0.05


def _is_readable_in_c(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.isnative and dtype_name(x.dtype) in DTYPE_NUMBERS


def _fed_dtype(dtype: str) -> str:
    """Keras feeds an array of any floats as floatx."""
    return canonical(config.floatx() if is_float(dtype) else dtype)


def _identity(x: NDArray[Any]) -> Hashable:
    """The same for two views of the same elements."""
    return x.ctypes.data, x.dtype, x.shape, x.strides


def _to_tensor(rows: Any) -> Tensor:
    array = to_dense(rows)
    if is_float(dtype_name(array.dtype)):
        return convert_to_tensor(array, config.floatx())
    return convert_to_tensor(array)


class _Inputs:
    """The buffers of a batch. An array that comes twice, as in an autoencoder, has only one."""

    def __init__(self, arrays: list[NDArray[Any]], types: list[TensorType]) -> None:
        keys = list(map(_identity, arrays))
        feeds: dict[Hashable, tuple[Any, int, _native.Buffer]] = {}
        for key, array, type in zip(keys, arrays, types, strict=True):
            if key not in feeds:
                feeds[key] = array, DTYPE_NUMBERS[dtype_name(array.dtype)], type.new_buffer()
        self.feeds = tuple(feeds.values())
        self.buffers = [feeds[key][-1] for key in keys]


class ArrayBatches(Batches):
    """What C cannot read, such as sparse or byte-swapped rows, Python gathers a batch at a time."""

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        leaves, self._structure = flatten(self._adapter._inputs)
        self.arrays = [by_rows(leaf) for leaf in leaves]
        self._rows: int = self._adapter._num_samples
        self._batch_size: int = self._adapter._batch_size
        self._dtypes: list[str] = []
        if all(map(_is_readable_in_c, leaves)):
            self._dtypes = [_fed_dtype(dtype_name(x.dtype)) for x in leaves]
        self._order: NDArray[np.int64] | None = None
        self._inputs: dict[int, _Inputs] = {}
        self._next_row = self._seed = 0

    def _gather(self, rows: slice | NDArray[np.int64]) -> Any:
        return self._structure.unflatten([_to_tensor(x[rows]) for x in self.arrays])

    def peek(self) -> Any:
        return self._gather(slice(0, min(self._batch_size, self._rows)))

    def outline(self) -> Any:
        """Gathers one row only, since the batch may not fit in memory."""
        return as_symbols(self._gather(slice(0, 1)), min(self._batch_size, self._rows))

    def _begin_pass(self) -> None:
        self._resume_pass(self._epochs, 0)

    def _order_of_pass(self) -> int:
        return self._seed

    def _resume_pass(self, order: int, steps: int) -> None:
        """Shuffles as Keras does, so that a run sees the batches that it would see on JAX."""
        self._seed, self._next_row = order, steps * self._batch_size
        if self._adapter._shuffle == "batch":
            self._order = np.arange(self._rows, dtype=np.int64)
            for batch, start in enumerate(range(0, self._rows, self._batch_size)):
                rows = self._order[start : start + self._batch_size]
                np.random.default_rng(order + batch).shuffle(rows)
        elif self._adapter._shuffle:
            self._order = np.random.default_rng(order).permutation(self._rows)

    def _has_batch(self) -> bool:
        return self._next_row < self._rows

    def _run(self, step: Step, most_steps: int | None, collect: bool) -> Progress:
        rows_left = self._rows - self._next_row
        rows = min(self._batch_size, rows_left)
        pairs = zip(self._dtypes, self.arrays, strict=False)
        types = [TensorType(dtype, (rows, *array.shape[1:])) for dtype, array in pairs]
        specialization = step.specialize(self._structure.unflatten(types)) if types else None
        if specialization is None:
            span = slice(self._next_row, self._next_row + rows)
            batch = self._gather(span if self._order is None else self._order[span])
            progress = run_one_step(step, batch, collect)
        else:
            steps = min(rows_left // rows, most_steps or rows_left)
            progress = self._loop_in_c(specialization, types, steps, collect)
        self._next_row += progress.steps * rows
        return progress

    def _make_room(self, types: list[TensorType], rows: int, steps: int) -> None:
        pairs = zip(self.columns, types, strict=True)
        if len(self.columns) != len(types) or not all(c.can_take(t, steps) for c, t in pairs):
            rows_left = self._rows - self._next_row
            rows_left = min(rows_left, rows * (self._steps_left or rows_left))
            self.columns = [Column(type, rows, rows_left) for type in types]

    def _inputs_for(self, types: list[TensorType], turns: int) -> _Inputs:
        rows = types[0].shape[0] * turns
        if rows not in self._inputs:
            joined = [TensorType(dtype, (rows, *shape[1:])) for dtype, shape in types]
            self._inputs[rows] = _Inputs(self.arrays, joined)
        return self._inputs[rows]

    def _loop_in_c(
        self, specialization: Specialization, types: list[TensorType], steps: int, collect: bool
    ) -> Progress:
        executable = specialization.executable
        output_types, turns = executable.output_types, executable.turns_worth_joining
        if collect:
            self._make_room(output_types, types[0].shape[0], steps)
        if steps < turns:
            turns = 1
        else:
            executable = executable.joined(collect)
        inputs, outputs = self._inputs_for(types, turns), executable.new_outputs()
        steps = turns * _native.run(
            executable.program,
            executable.bind(inputs.buffers),
            tuple([y.buffer for y in outputs]),
            inputs.feeds,
            self._order,
            self._next_row,
            steps // turns,
            SLICE_SECONDS,
            tuple([column.room() for column in self.columns]) if collect else None,
        )
        if not collect:
            return Progress(steps, specialization.result(outputs))
        parts = [
            column.take(y, steps) for column, y in zip(self.columns, output_types, strict=True)
        ]
        return Progress(steps, specialization.result(parts))
