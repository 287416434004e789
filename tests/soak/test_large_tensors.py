"""Past 2^31 elements an op gives the right result or refuses. These take 9 GB."""

import numpy as np
import pytest
from keras import ops

from keras_brisk import jit

ROWS, WIDTH = (1 << 15) + 1, 1 << 16


@pytest.fixture(scope="module")
def x():
    """Zeros, and in the last row, which lies wholly past 2^31, a 3 and a 7."""
    rows, columns = np.zeros((ROWS, 1), "float32"), np.zeros(WIDTH, "float32")
    rows[-1], columns[[5, -1]] = 1, (3, 7)
    return jit(ops.multiply)(rows, columns)


def test_moves(x):
    assert x[-1, 5] == 3
    assert jit(lambda x: ops.flip(x)[0, 0])(x) == 7
    assert jit(lambda x: ops.reshape(x, (-1,))[-1])(x) == 7
    assert ops.take(x, [ROWS - 1], axis=0)[0, 5] == 3


def test_reductions_and_products(x):
    assert jit(lambda x: ops.sum(x * x))(x) == 58
    assert ops.max(x, axis=0)[5] == 3
    assert ops.matmul(x, ops.ones((WIDTH, 1)))[-1, 0] == 10
    assert ops.matmul(ops.ones((2, ROWS)), x)[1, -1] == 7


@pytest.mark.parametrize("op", [ops.argmax, ops.argsort, lambda x: ops.take(x, [(1 << 31) + 5])])
def test_an_index_past_int32_is_refused(op, x):
    with pytest.raises((OverflowError, ValueError)):
        jit(lambda x: op(ops.reshape(x, (-1,))))(x)


@pytest.mark.parametrize("shape", [(1 << 40,), (1 << 40, 1 << 40)])
def test_sizes_past_memory_or_past_any_integer_are_refused(shape):
    with pytest.raises(MemoryError):
        ops.convert_to_numpy(ops.ones(shape) + 1)
