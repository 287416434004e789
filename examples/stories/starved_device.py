"""`ImageDataGenerator` starved the device, and the validation images were augmented too.

Brisk's generator decodes and augments in C. The doctor measures what wait is left, and notices
that one generator serves both training and validation.
"""

import keras_brisk  # isort: skip - before Keras, it selects the backend
import tempfile
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

random = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as folder:
    for index in range(512):
        path = Path(folder, "test" if index < 128 else "train", str(index % 2), f"{index}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 128, (40, 40, 3), np.uint8) + 100 * (index % 2)
        Image.fromarray(pixels).resize((320, 320)).save(path)

    generator = keras_brisk.data.ImageDataGenerator(
        rescale=1 / 255, rotation_range=20, zoom_range=0.2, horizontal_flip=True
    )
    train, test = (
        generator.flow_from_directory(Path(folder, part), target_size=(64, 64))
        for part in ("train", "test")
    )
    model = keras.Sequential(
        [
            keras.Input((64, 64, 3)),
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(32, 3, activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(2, "softmax"),
        ]
    )
    model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
    model.fit(train, validation_data=test, epochs=10, verbose=2)
print(keras_brisk.report(model))
