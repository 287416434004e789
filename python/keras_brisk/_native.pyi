"""libbrisk as plain functions. include/brisk has the contracts; failures raise."""

from typing import Any, NewType, TypeAlias

Device = NewType("Device", object)
Buffer = NewType("Buffer", object)
Graph = NewType("Graph", object)
Program = NewType("Program", object)

# A dtype, as its index in DTYPES, and a shape.
Type: TypeAlias = tuple[int, tuple[int, ...]]

DTYPES: tuple[str, ...]
# By op number: its name, and the names of its attributes.
OPS: tuple[tuple[str, tuple[str, ...]], ...]

class OutOfRangeError(IndexError, ValueError): ...

def new_graph() -> Graph: ...
def parameter(graph: Graph, type: Type, /) -> int: ...
def constant(graph: Graph, type: Type, data: Any, /) -> int: ...
def apply(
    graph: Graph,
    op: int,
    inputs: list[int],
    attributes: tuple[tuple[int, ...], ...],
    label: str | None,
    body: Graph = ...,
    /,
) -> tuple[int, Type]: ...
def gradient(graph: Graph, loss: int, values: list[int], /) -> list[int]: ...
def output(graph: Graph, value: int, /) -> None: ...
def update(graph: Graph, parameter: int, value: int, /) -> None: ...
def print_graph(graph: Graph, /) -> str: ...
def open_device(name: bytes, /) -> tuple[Device, str, int]:
    """With its description and its count of chips, which is 0 for the CPU."""

def open_compiler(plugin: bytes, topology: str, /) -> tuple[Device, str, int]: ...
def connect_peers(
    device: Device, rank: int, count: int, functions: tuple[int, ...], handles: tuple[int, ...], /
) -> None:
    """For brisk_mpi_t: two addresses; the communicator, sum, byte, int32, int64, float, double."""

def new_buffer(device: Device, type: Type, /) -> Buffer: ...
def write_buffer(buffer: Buffer, data: Any, /) -> None: ...
def read_buffer(buffer: Buffer, data: Any, /) -> None: ...
def compile(
    device: Device,
    graph: Graph,
    batch_count: int = ...,
    replicas: tuple[int, ...] = (),
    turns: int = 1,
    stacks_outputs: bool = False,
    /,
) -> Program: ...
def turns_worth_joining(program: Program, /) -> int: ...
def run(
    program: Program,
    arguments: tuple[Buffer, ...],
    results: tuple[Buffer, ...],
    arrays: tuple[tuple[Any, int, Buffer], ...] = (),
    order: Any = None,
    first_row: int = 0,
    steps: int = 1,
    seconds: float = 0.0,
    collected: tuple[Any, ...] | None = None,
    /,
) -> int:
    """The loop of src/train/step_loop.h, with the GIL released. Gives the steps that it ran.

    Each of `arrays` is an array and its dtype's number. `order` holds int64 row numbers.
    """

def finish(device: Device, /) -> None:
    """Waits for the runs so far, and raises what went wrong in them."""
