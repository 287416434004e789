"""Arrays, from which the C loop gathers each batch straight into the step's buffers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from keras.src.backend import config
from numpy.typing import NDArray

from keras_brisk import _native
from keras_brisk.engine.device import DTYPE_NUMBERS, NUMPY_DTYPES, TensorType, dtype_name
from keras_brisk.engine.tensor import Tensor
from keras_brisk.src.conversion import canonical, convert_to_tensor, is_float
from keras_brisk.src.training.batches import Batches, Progress, run_one_step
from keras_brisk.src.training.host_data import by_rows, to_dense
from keras_brisk.src.training.step import Step
from keras_brisk.src.transforms import Specialization, flatten

# How long the C loop runs before Python gets to draw the progress bar and notice Ctrl-C.
SLICE_SECONDS = 0.05
# The most room that one such run sets aside for predictions.
SLICE_BYTES = 1 << 24


def _is_readable_in_c(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.isnative and dtype_name(x.dtype) in DTYPE_NUMBERS


def _fed_dtype(dtype: str) -> str:
    """Keras feeds an array of any floats as floatx."""
    return canonical(config.floatx() if is_float(dtype) else dtype)


def _to_tensor(rows: Any) -> Tensor:
    array = to_dense(rows)
    if is_float(dtype_name(array.dtype)):
        return convert_to_tensor(array, config.floatx())
    return convert_to_tensor(array)


class ArrayBatches(Batches):
    """What C cannot read, such as sparse or byte-swapped rows, Python gathers a batch at a time."""

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        leaves, self._structure = flatten(self._adapter._inputs)
        self._arrays = [by_rows(leaf) for leaf in leaves]
        self._rows: int = self._adapter._num_samples
        self._batch_size: int = self._adapter._batch_size
        self._feeds: tuple[tuple[Any, int], ...] = ()
        if all(map(_is_readable_in_c, leaves)):
            self._feeds = tuple((x, DTYPE_NUMBERS[dtype_name(x.dtype)]) for x in leaves)
        self._dtypes = [_fed_dtype(dtype_name(x.dtype)) for x, _ in self._feeds]
        self._order: NDArray[np.int64] | None = None
        self._buffers: dict[int, list[_native.Buffer]] = {}
        self._next_row = self._epochs = 0

    def _gather(self, rows: slice | NDArray[np.int64]) -> Any:
        return self._structure.unflatten([_to_tensor(x[rows]) for x in self._arrays])

    def peek(self) -> Any:
        return self._gather(slice(0, min(self._batch_size, self._rows)))

    def begin_epoch(self) -> None:
        self._epochs += 1
        super().begin_epoch()

    def _begin_pass(self) -> None:
        """Shuffles as Keras does, so that a run sees the batches that it would see on JAX."""
        self._next_row = 0
        if self._adapter._shuffle == "batch":
            self._order = np.arange(self._rows, dtype=np.int64)
            for batch, start in enumerate(range(0, self._rows, self._batch_size)):
                rows = self._order[start : start + self._batch_size]
                np.random.default_rng(self._epochs + batch).shuffle(rows)
        elif self._adapter._shuffle:
            self._order = np.random.default_rng(self._epochs).permutation(self._rows)

    def _has_batch(self) -> bool:
        return self._next_row < self._rows

    def _run(self, step: Step, most_steps: int | None, collect: bool) -> Progress:
        rows_left = self._rows - self._next_row
        rows = min(self._batch_size, rows_left)
        pairs = zip(self._dtypes, self._arrays, strict=False)
        types = [TensorType(dtype, (rows, *array.shape[1:])) for dtype, array in pairs]
        specialization = step.specialize(self._structure.unflatten(types)) if types else None
        if specialization is None:
            span = slice(self._next_row, self._next_row + rows)
            batch = self._gather(span if self._order is None else self._order[span])
            progress = run_one_step(step, batch, collect)
        else:
            if rows not in self._buffers:
                self._buffers[rows] = [type.new_buffer() for type in types]
            steps = min(rows_left // rows, most_steps or rows_left)
            progress = self._loop_in_c(specialization, self._buffers[rows], steps, collect)
        self._next_row += progress.steps * rows
        return progress

    def _loop_in_c(
        self,
        specialization: Specialization,
        buffers: list[_native.Buffer],
        steps: int,
        collect: bool,
    ) -> Progress:
        executable = specialization.executable
        outputs = executable.new_outputs()
        stacks = None
        if collect:
            step_bytes = sum(y.size * NUMPY_DTYPES[y.dtype].itemsize for y in outputs)
            steps = min(steps, 1 + SLICE_BYTES // max(step_bytes, 1))
            stacks = tuple(np.empty((steps, *y.shape), NUMPY_DTYPES[y.dtype]) for y in outputs)
        steps = _native.run(
            executable.program,
            executable.bind(buffers),
            tuple([y.buffer for y in outputs]),
            self._feeds,
            self._order,
            self._next_row,
            steps,
            SLICE_SECONDS,
            stacks,
        )
        if stacks is None:
            return Progress(steps, specialization.result(outputs))
        joined = [y[:steps].reshape(math.prod(y[:steps].shape[:2]), *y.shape[2:]) for y in stacks]
        return Progress(steps, specialization.result(joined))
