"""A small MLP took 90 s an epoch on a TPU, and 7 s on a GPU.

Its step is microseconds of work, so Brisk runs many for each call. To see what a TPU would do:

    brisk doctor --target tpu-v5e small_mlp.py
"""

import keras_brisk  # isort: skip - before Keras, it selects the backend
import keras
import numpy as np
from keras import layers

random = np.random.default_rng(0)
x = random.standard_normal((200_000, 20), "float32")
y = x[:, :5].sum(axis=1) > 0

hidden = [layers.Dense(32, "relu"), layers.Dense(16, "relu")]
model = keras.Sequential([keras.Input((20,)), *hidden, layers.Dense(1, "sigmoid")])
model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
model.fit(x, y, batch_size=32, epochs=10, verbose=2)
print(keras_brisk.report(model))
