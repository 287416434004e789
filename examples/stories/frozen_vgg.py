"""A frozen VGG16 ran again for each of 32 epochs.

Brisk keeps its outputs, so it runs once for each image: that is the phase `caching`. The weights
are random here, which takes no download and just as long.
"""

import keras_brisk  # isort: skip - before Keras, it selects the backend
import keras
import numpy as np
from keras import layers

random = np.random.default_rng(0)
images, labels = random.random((320, 64, 64, 3), "float32"), random.integers(0, 2, 320)

base = keras.applications.VGG16(include_top=False, weights=None, input_shape=(64, 64, 3))
base.trainable = False
head = [layers.Flatten(), layers.Dense(64, "relu"), layers.Dropout(0.5), layers.Dense(1, "sigmoid")]
model = keras.Sequential([base, *head])
model.compile("adam", "binary_crossentropy")
model.fit(images, labels, validation_split=0.2, epochs=32, verbose=0)
print(keras_brisk.report(model))
