"""A Functional ResNet took a minute a batch, and another optimizer class made it fast.

On Brisk every optimizer, your own too, is compiled into the step with the model.
"""

import keras_brisk  # isort: skip - before Keras, it selects the backend
from typing import Any

import keras
import numpy as np
from keras import layers, ops


class SignDescent(keras.optimizers.Optimizer):
    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        self.assign_sub(variable, learning_rate * ops.sign(gradient))


def resnet() -> keras.Model:
    image = keras.Input((32, 32, 3))
    x = layers.Conv2D(32, 3, padding="same")(image)
    for _ in range(3):
        branch = layers.Conv2D(32, 3, padding="same")(x)
        x = layers.ReLU()(x + layers.BatchNormalization()(branch))
    return keras.Model(image, layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(x)))


random = np.random.default_rng(0)
images, labels = random.random((640, 32, 32, 3), "float32"), random.integers(0, 10, 640)
for kind in (keras.optimizers.SGD, keras.optimizers.Adam, SignDescent):
    model = resnet()
    model.compile(kind(1e-3), "sparse_categorical_crossentropy")
    model.fit(images, labels, batch_size=32, verbose=0)
    report = keras_brisk.report(model)
    milliseconds = 1000 * report.seconds["compute"] / (len(images) / 32)
    print(f"{kind.__name__}: {milliseconds:.0f} ms a batch, compiled programs: {report.compiles}")
