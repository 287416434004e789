import os
import signal

os.environ["KERAS_BACKEND"] = "brisk"
os.environ.setdefault("BRISK_DEVICE", "cpu")
os.environ["JAX_PLATFORMS"] = "cpu"

import keras
import pytest

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)
