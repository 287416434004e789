"""A list of PIL images with labels from 1 gave an error about an unregistered kernel.

Brisk takes the list, and its error names the sample, the value and the fix. If the device itself
is in doubt, `brisk devices` tests it.
"""

import keras_brisk  # isort: skip - before Keras, it selects the backend
import keras
import numpy as np
from keras import layers
from PIL import Image

labels = np.arange(90) % 3 + 1
colours = {1: "red", 2: "green", 3: "blue"}
images = [Image.new("RGB", (40 + index % 7, 30), colours[n]) for index, n in enumerate(labels)]

body = [layers.Rescaling(1 / 255), layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax")]
model = keras.Sequential([keras.Input((32, 32, 3)), *body])
model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
try:
    model.fit(keras_brisk.data.from_arrays(images, labels, image_size=(32, 32)), verbose=0)
except ValueError as error:
    print(f"Refused: {error}")

data = keras_brisk.data.from_arrays(images, labels - 1, image_size=(32, 32))
history = model.fit(data, epochs=20, verbose=0).history
print(f"With labels from 0, the accuracy is {history['accuracy'][-1]:.0%}.")
