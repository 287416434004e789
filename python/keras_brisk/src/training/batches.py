"""Sources of batches. Each runs a step on its own batches, in the way that suits it."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from keras.src import tree
from keras.src.backend import config
from keras.src.backend.common import KerasTensor
from keras.src.trainers.data_adapters import data_adapter_utils
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator
from numpy.typing import NDArray

from keras_brisk import _native
from keras_brisk.engine.device import DTYPE_NUMBERS, NUMPY_DTYPES, TensorType, dtype_name
from keras_brisk.src.conversion import (
    canonical,
    convert_to_numpy,
    convert_to_tensor,
    default_dtype,
    is_float,
)
from keras_brisk.src.transforms import Jitted, flatten

Step = Callable[[Any], Any]

# How long the C loop runs before Python gets to draw the progress bar and notice Ctrl-C.
SLICE_SECONDS = 0.05


class Progress(NamedTuple):
    steps: int
    # The last step's result; or if they were to be collected, all of them joined, as arrays.
    result: Any


def _densify(x: Any) -> Any:
    return x.toarray() if data_adapter_utils.is_scipy_sparse(x) else x


def to_tensors(data: Any) -> Any:
    return tree.map_structure(lambda x: convert_to_tensor(_densify(x)), data, none_is_leaf=False)


def as_symbols(batch: Any) -> Any:
    return tree.map_structure(lambda x: KerasTensor(x.shape, x.dtype), batch, none_is_leaf=False)


class Batches(abc.ABC):
    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator

    @property
    def steps(self) -> int | None:
        """In an epoch, if that is known."""
        steps: int | None = self._iterator.num_batches
        return steps

    @abc.abstractmethod
    def peek(self) -> Any:
        """The shapes and dtypes of a batch. Rewind afterwards."""

    @abc.abstractmethod
    def rewind(self) -> None: ...

    @abc.abstractmethod
    def begin_epoch(self) -> None: ...

    @abc.abstractmethod
    def has_next(self) -> bool: ...

    @abc.abstractmethod
    def run(self, step: Step, most_steps: int | None, collect: bool) -> Progress:
        """Runs at least one step, after `has_next`."""

    def close(self) -> None:
        """Stops the workers of an epoch that was left unfinished."""
        self._iterator.data_adapter.on_epoch_end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class IteratedBatches(Batches):
    """Anything that Keras can iterate over, a step at a time."""

    _epoch: Iterator[Any]
    _batch: Any = None
    _is_in_epoch = False

    def peek(self) -> Any:
        self.begin_epoch()
        if not self.has_next():
            raise ValueError("The data gave no batch.")
        return to_tensors(self._batch)

    def rewind(self) -> None:
        self._iterator.reset()
        self._is_in_epoch = False

    def begin_epoch(self) -> None:
        self._epoch = iter(self._iterator)
        self._batch = None
        self._is_in_epoch = True

    def has_next(self) -> bool:
        if self._batch is None and self._is_in_epoch:
            _, _, (self._batch,) = next(self._epoch, (None, None, [None]))
            self._is_in_epoch = self._batch is not None
        return self._is_in_epoch

    def run(self, step: Step, most_steps: int | None, collect: bool) -> Progress:
        batch, self._batch = self._batch, None
        result = step(to_tensors(batch))
        if collect:
            result = tree.map_structure(convert_to_numpy, result, none_is_leaf=False)
        return Progress(1, result)

    def close(self) -> None:
        if self._is_in_epoch:
            super().close()


def _as_array(x: Any) -> NDArray[Any]:
    """No copy, unless the C loop could not read the elements."""
    array = np.asarray(x)
    if array.dtype == object:
        array = np.array(array.tolist())
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _fed_dtype(array: NDArray[Any]) -> str:
    dtype = default_dtype(array)
    return canonical(config.floatx()) if is_float(dtype) else dtype


class ArrayBatches(Batches):
    """Arrays, from which the C loop gathers each batch straight into the step's buffers."""

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        adapter = iterator.data_adapter
        leaves, self._structure = flatten(adapter._inputs)
        self._arrays = [_as_array(leaf) for leaf in leaves]
        self._dtypes = [_fed_dtype(array) for array in self._arrays]
        self._feeds = tuple((x, DTYPE_NUMBERS[dtype_name(x.dtype)]) for x in self._arrays)
        self._rows: int = adapter._num_samples
        self._batch_size: int = adapter._batch_size
        self._shuffle: bool | str = adapter._shuffle
        self._order: NDArray[np.int64] | None = None
        self._buffers: dict[int, list[_native.Buffer]] = {}
        self._epochs = self._next_row = self._steps_left = 0

    def _types(self, rows: int) -> list[TensorType]:
        pairs = zip(self._dtypes, self._arrays, strict=True)
        return [TensorType(dtype, (rows, *array.shape[1:])) for dtype, array in pairs]

    def peek(self) -> Any:
        types = self._types(min(self._batch_size, self._rows))
        return self._structure.unflatten([KerasTensor(type.shape, type.dtype) for type in types])

    def rewind(self) -> None:
        self._next_row = self._rows

    def _draw_order(self) -> NDArray[np.int64] | None:
        """Seeded as Keras seeds it, so that a run sees the batches that it would on JAX."""
        if self._shuffle != "batch":
            rng = np.random.default_rng(self._epochs)
            return rng.permutation(self._rows) if self._shuffle else None
        order = np.arange(self._rows)
        for batch, start in enumerate(range(0, self._rows, self._batch_size)):
            np.random.default_rng(self._epochs + batch).shuffle(order[start:][: self._batch_size])
        return order

    def begin_epoch(self) -> None:
        self._epochs += 1
        self._steps_left = self.steps or 0
        # With steps_per_epoch, an epoch goes on from where the last one stopped.
        if self._next_row == self._rows or not self._iterator.steps_per_epoch:
            self._next_row = 0
            self._order = self._draw_order()

    def has_next(self) -> bool:
        if self._steps_left and self._next_row == self._rows:
            self._iterator._interrupted_warning()
            self._steps_left = 0
        return self._steps_left > 0

    def run(self, step: Step, most_steps: int | None, collect: bool) -> Progress:
        if not isinstance(step, Jitted):
            raise RuntimeError("run_eagerly cannot be switched on in the middle of a run.")
        rows_left = self._rows - self._next_row
        rows = min(self._batch_size, rows_left)
        steps = min(rows_left // rows, self._steps_left, most_steps or self._steps_left)
        types = self._types(rows)
        specialization = step.specialize(self._structure.unflatten(types))
        executable = specialization.executable
        if rows not in self._buffers:
            self._buffers[rows] = [type.new_buffer() for type in types]
        outputs = executable.new_outputs()
        stacks = tuple(
            np.empty((steps, *y.shape), NUMPY_DTYPES[y.dtype]) for y in outputs if collect
        )
        steps = _native.run(
            executable.program,
            executable.bind(self._buffers[rows]),
            tuple([y.buffer for y in outputs]),
            self._feeds,
            self._order,
            self._next_row,
            steps,
            SLICE_SECONDS,
            stacks if collect else None,
        )
        self._next_row += steps * rows
        self._steps_left -= steps
        joined = [y[:steps].reshape(math.prod(y[:steps].shape[:2]), *y.shape[2:]) for y in stacks]
        return Progress(steps, specialization.result(joined if collect else outputs))


def _is_plain_array(x: Any) -> bool:
    return hasattr(x, "__array__") and not getattr(x, "requires_grad", False)


def open_batches(
    step: Step,
    x: Any,
    y: Any,
    sample_weight: Any,
    batch_size: int | None,
    steps: int | None,
    shuffle: bool | str = False,
    class_weight: Any = None,
) -> Batches:
    if batch_size is not None and batch_size < 0:
        raise ValueError(f"batch_size cannot be negative, got {batch_size}.")
    if any(getattr(leaf, "shape", ())[:1] == (0,) for leaf in tree.flatten(x)):
        raise ValueError("The data is empty: x has no rows.")
    iterator = EpochIterator(x, y, sample_weight, batch_size, steps, shuffle, class_weight)
    adapter = iterator.data_adapter
    if (
        isinstance(step, Jitted)
        and type(adapter) is ArrayDataAdapter
        and all(map(_is_plain_array, flatten(adapter._inputs)[0]))
    ):
        return ArrayBatches(iterator)
    return IteratedBatches(iterator)
