"""Running a compiled trace."""

from __future__ import annotations

from collections.abc import Sequence

from keras_brisk import _native
from keras_brisk.engine.cell import Cell
from keras_brisk.engine.device import TensorType
from keras_brisk.engine.tensor import Tensor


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
