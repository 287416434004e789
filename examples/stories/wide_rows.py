"""Wide float64 rows, several outputs and a custom loss took 170 hours an epoch.

Brisk converts the rows as it gathers them, and compiles the losses with the model. The doctor
counts the bytes that each step is sent.
"""

import keras_brisk  # isort: skip - before Keras, it selects the backend
from typing import Any

import keras
import numpy as np
from keras import layers, ops


def masked_error(truth: Any, guess: Any) -> Any:
    is_known = ops.cast(truth > 0.1, guess.dtype)
    return ops.sum(is_known * ops.abs(truth - guess), -1) / (1 + ops.sum(is_known, -1))


random = np.random.default_rng(0)
x, targets = random.random((2048, 20_000)), [random.random((2048, 4)) for _ in range(3)]

row = keras.Input((20_000,))
pooled = layers.GlobalAveragePooling1D()(layers.Reshape((20, 1000))(row))
shared = layers.Dense(32, "relu")(pooled)
model = keras.Model(row, [layers.Dense(4)(shared) for _ in targets])
model.compile("adam", [masked_error] * 3)
model.fit(x, targets, batch_size=64, epochs=30, verbose=0)
print(keras_brisk.report(model))
