"""Outside a trace, an op is a graph of its own, compiled once for each set of input types."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from keras_brisk import _native
from keras_brisk.engine.device import TensorType, device
from keras_brisk.engine.tensor import Tensor


class Op(NamedTuple):
    """An op of the IR with its attributes."""

    number: int
    attributes: tuple[tuple[int, ...], ...] = ()
    label: str | None = None
    body: _native.Graph | None = None

    def add_to(self, graph: _native.Graph, inputs: list[int]) -> tuple[int, TensorType]:
        body = () if self.body is None else (self.body,)
        node, type = _native.apply(graph, self.number, inputs, self.attributes, self.label, *body)
        return node, TensorType.from_native(type)


OP_NUMBERS = {name: number for number, (name, _) in enumerate(_native.OPS)}


@functools.lru_cache(maxsize=4096)
def _compile(op: Op, *input_types: TensorType) -> tuple[_native.Program, TensorType]:
    graph = _native.new_graph()
    node, type = op.add_to(graph, [_native.parameter(graph, each.native) for each in input_types])
    _native.output(graph, node)
    return _native.compile(device().handle, graph), type


def run(op: Op, inputs: Sequence[Tensor]) -> Tensor:
    program, type = _compile(op, *[x.type for x in inputs])
    try:
        result = type.new_buffer()
    except MemoryError as error:
        raise MemoryError(f"{_native.OPS[op.number][0]}: {error}") from None
    _native.run(program, tuple([x.buffer for x in inputs]), (result,))
    return Tensor(type, result)


def copy(x: Tensor) -> Tensor:
    """The same contents in a buffer of their own."""
    return run(Op(OP_NUMBERS["reshape"], (x.shape,)), [x])
