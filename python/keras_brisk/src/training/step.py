"""A model's `train_step`, `test_step` or `predict_step`, compiled for each shape of batch."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from keras_brisk import _native
from keras_brisk.engine.device import TensorType
from keras_brisk.interrupts import uninterrupted
from keras_brisk.src.distribution.replicas import Replicas
from keras_brisk.src.training import background, diagnosis, memory
from keras_brisk.src.transforms import Jitted, Specialization, flatten


def _assumptions(model: Any) -> list[Any]:
    """What a trace takes as fixed, and yet can change with no call of `compile`."""
    optimizer = getattr(model, "optimizer", None)
    variables = model.variables
    flags = [model.run_eagerly, model.trainable, *[variable.trainable for variable in variables]]
    return [optimizer, *variables, *map(bool, flags)]


class Step:
    def __init__(self, model: Any, name: str) -> None:
        self._model = model
        self._method: Callable[[Any], Any] = getattr(model, name)
        diagnosis.reject_stateless_step(self._method)
        self._replicas = Replicas.of(model)
        self._jitted = None if model.run_eagerly else self._new_jitted()
        self._assumed = _assumptions(model)
        self._traces = 0

    def is_stale(self) -> bool:
        has_moved = self._replicas != Replicas.of(self._model)
        return has_moved or list(map(id, self._assumed)) != list(map(id, _assumptions(self._model)))

    def _new_jitted(self) -> Jitted:
        return Jitted(self._trace, is_step=True, replicas=self._replicas.numbers)

    def _trace(self, data: Any) -> Any:
        self._traces += 1
        try:
            return self._method(data)
        finally:
            # What add_loss collected means nothing outside the trace.
            self._model._clear_losses()

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if better := diagnosis.explain(error, self._method):
                raise better.with_traceback(error.__traceback__) from error
            raise

    def _specialize_built(self, jitted: Jitted, types: Any) -> Specialization:
        """A trace that made weights on its way has taken no gradients for them, so it is redone."""
        traces = self._traces
        specialization = jitted.specialize(types)
        if self._traces == traces:
            return specialization
        if self.is_stale():
            self._assumed = _assumptions(self._model)
            self._jitted = self._new_jitted()
            specialization = self._jitted.specialize(types)
        if job := self._replicas.job:
            # The step may use variables that are not the model's, or that it has only now made.
            job.broadcast([cell for cell, _ in specialization.executable.cells])
        return specialization

    def specialize(self, types: Any) -> Specialization | None:
        """For a batch that has a TensorType in place of each tensor. None if it runs op by op."""
        background.wait_for_step()
        if self._jitted is None:
            return None
        try:
            with self._explaining_errors():
                return self._specialize_built(self._jitted, types)
        except MemoryError as error:
            raise memory.refusal(error, types, self._new_jitted()) from None
        except Exception as error:
            # On JAX, such a model runs op by op. Lookup layers depend on that.
            if self._model.jit_compile or not diagnosis.traced_value_error(error):
                raise
        warnings.warn(
            f"{self._method.__qualname__} reads the values of tensors in Python, so it cannot be "
            "compiled. As the model's jit_compile is False, it runs op by op, which is much "
            "slower. Move any lookup or text layers into the input pipeline.",
            stacklevel=2,
        )
        self._jitted = None
        return None

    def rehearse(self, outline: Any) -> None:
        """Makes the variables that a step would, and finds whether it fits, without running it."""
        symbols, structure = flatten(outline)
        self.specialize(structure.unflatten([TensorType(x.dtype, x.shape) for x in symbols]))

    def __call__(self, batch: Any, meanwhile: Callable[[], None] | None = None) -> Any:
        """Runs on a batch of tensors. If it is compiled, `meanwhile` runs at the same time."""
        tensors, structure = flatten(batch)
        types = [x.type for x in tensors]
        self._replicas.require_alike("batch", types)
        specialization = self.specialize(structure.unflatten(types))
        if specialization is None:
            self._replicas.refuse_op_by_op()
            with self._explaining_errors(), uninterrupted():
                return self._method(batch)
        executable = specialization.executable
        if meanwhile is None:
            return specialization.result(executable(tensors))
        outputs = executable.new_outputs()
        arguments = executable.bind([x.buffer for x in tensors])
        results = tuple([y.buffer for y in outputs])
        background.overlap(_native.run, (executable.program, arguments, results), meanwhile)
        return specialization.result(outputs)
