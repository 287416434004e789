import os

os.environ["KERAS_BACKEND"] = "brisk"
os.environ.setdefault("BRISK_DEVICE", "cpu")
os.environ["JAX_PLATFORMS"] = "cpu"

import keras
import pytest


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)
