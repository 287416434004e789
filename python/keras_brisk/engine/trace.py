"""Recording Python's ops in a graph.

While a trace is active on a thread, reading a variable makes a parameter of the graph, and
assigning it makes an update. So stateful code traces as it is written.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator, Sequence

from keras_brisk import _native
from keras_brisk.engine import eager
from keras_brisk.engine.cell import Cell
from keras_brisk.engine.device import TensorType, device
from keras_brisk.engine.eager import OP_NUMBERS, Op
from keras_brisk.engine.tensor import LITERAL_SIZE, Tensor, TracedValueError


class Executable:
    """A compiled trace. Its first arguments are the caller's; it supplies the others itself."""

    def __init__(
        self,
        program: _native.Program,
        cells: list[tuple[Cell, bool]],
        output_types: list[TensorType],
    ) -> None:
        self.program = program
        self.output_types = output_types
        self._cells = cells

    def bind(self, inputs: Sequence[_native.Buffer]) -> tuple[_native.Buffer, ...]:
        """The arguments for runs that start now, before Python touches a variable again."""
        return (*inputs, *[cell.buffer(is_updated) for cell, is_updated in self._cells])

    def new_outputs(self) -> list[Tensor]:
        return [Tensor(type, type.new_buffer()) for type in self.output_types]

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        outputs = self.new_outputs()
        arguments = self.bind([x.buffer for x in inputs])
        _native.run(self.program, arguments, tuple([y.buffer for y in outputs]))
        return outputs


class Trace:
    def __init__(self, input_types: Sequence[TensorType] = ()) -> None:
        self.graph = _native.new_graph()
        self.inputs = [self._parameter(type) for type in input_types]
        self.assigned: dict[Cell, Tensor] = {}
        self._parameters: dict[Cell, Tensor] = {}
        self._captured: dict[Tensor, int] = {}
        self._output_types: list[TensorType] = []

    def _tensor(self, node: int, type: TensorType) -> Tensor:
        tensor = Tensor(type)
        tensor.trace, tensor.node = self, node
        return tensor

    def _parameter(self, type: TensorType) -> Tensor:
        return self._tensor(_native.parameter(self.graph, type.native), type)

    def _parameter_for(self, cell: Cell) -> Tensor:
        if cell not in self._parameters:
            self._parameters[cell] = self._parameter(cell.type)
        return self._parameters[cell]

    def node_of(self, tensor: Tensor) -> int:
        if tensor.trace is self:
            return tensor.node
        if tensor.trace is not None:
            raise TracedValueError(
                f"A {tensor.type} tensor from another compiled step was kept and used in this one. "
                "Keep state in a keras.Variable."
            )
        if tensor not in self._captured:
            self._captured[tensor] = (
                self._parameter_for(Cell(tensor)).node
                if tensor.literal is None
                else _native.constant(self.graph, tensor.type.native, tensor.literal)
            )
        return self._captured[tensor]

    def apply(self, op: Op, inputs: Sequence[Tensor]) -> Tensor:
        node, type = op.add_to(self.graph, [self.node_of(x) for x in inputs])
        # Arithmetic on shapes and settings is done at once, so that Python can use its results.
        if all(x.literal is not None for x in inputs) and math.prod(type.shape) <= LITERAL_SIZE:
            return Tensor.from_numpy(eager.run(op, inputs).numpy())
        return self._tensor(node, type)

    def read(self, cell: Cell) -> Tensor:
        return self.assigned[cell] if cell in self.assigned else self._parameter_for(cell)

    def assign(self, cell: Cell, tensor: Tensor) -> None:
        self.assigned[cell] = tensor

    def watch(self, tensor: Tensor) -> Tensor:
        """An equal tensor. A gradient for it counts only its own uses, not those of `tensor`."""
        identity = Op(OP_NUMBERS["reshape"], (tensor.shape,))
        return self._tensor(*identity.add_to(self.graph, [self.node_of(tensor)]))

    def gradient(self, loss: Tensor, watched: Sequence[Tensor]) -> list[Tensor]:
        nodes = _native.gradient(self.graph, self.node_of(loss), [self.node_of(x) for x in watched])
        return [self._tensor(node, x.type) for node, x in zip(nodes, watched, strict=True)]

    def compile(self, outputs: Sequence[Tensor]) -> Executable:
        """Its outputs are those of any earlier call, followed by these."""
        for tensor in outputs:
            _native.output(self.graph, self.node_of(tensor))
            self._output_types.append(tensor.type)
        for cell, tensor in self.assigned.items():
            _native.update(self.graph, self._parameter_for(cell).node, self.node_of(tensor))
        return Executable(
            _native.compile(device().handle, self.graph),
            [(cell, cell in self.assigned) for cell in self._parameters],
            list(self._output_types),
        )

    def __str__(self) -> str:
        return _native.print_graph(self.graph)


class Tape(Trace):
    """Runs each op at once and records it too, so that eager code can have gradients."""

    def _record(self, result: Tensor, node: int) -> Tensor:
        self._captured[result] = node
        return result

    def apply(self, op: Op, inputs: Sequence[Tensor]) -> Tensor:
        node, _ = op.add_to(self.graph, [self.node_of(x) for x in inputs])
        return self._record(eager.run(op, inputs), node)

    def read(self, cell: Cell) -> Tensor:
        return cell.get()

    def assign(self, cell: Cell, tensor: Tensor) -> None:
        cell.set(tensor)

    def watch(self, tensor: Tensor) -> Tensor:
        return self._record(Tensor(tensor.type, tensor.buffer), super().watch(tensor).node)

    def gradient(self, loss: Tensor, watched: Sequence[Tensor]) -> list[Tensor]:
        traced = super().gradient(loss, watched)
        earlier = len(self._output_types)
        results = self.compile(traced)([])[earlier:]
        return [self._record(y, x.node) for y, x in zip(results, traced, strict=True)]


class _Active(threading.local):
    trace: Trace | None = None


_active = _Active()


def active_trace() -> Trace | None:
    return _active.trace


def is_tracing() -> bool:
    """Whether ops are being recorded instead of run."""
    return _active.trace is not None and not isinstance(_active.trace, Tape)


@contextlib.contextmanager
def activate(trace: Trace | None) -> Iterator[None]:
    """None makes ops run eagerly, even in the middle of a trace."""
    outer = _active.trace
    try:
        _active.trace = trace
        yield
    finally:
        _active.trace = outer
