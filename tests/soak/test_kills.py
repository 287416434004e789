"""A run that is killed at random moments, again and again, ends on an unbroken run's bits."""

import os
import random
import signal
import time
import traceback

import keras
import numpy as np
import pytest
from keras import callbacks, layers

from keras_brisk.data import ImageDataGenerator

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

KILLS = 50
EPOCHS = 60
X = np.random.default_rng(0).normal(size=(1000, 8, 8, 1)).astype("float32")
Y = (X.sum((1, 2, 3)) > 0).astype("int32")


def arrays():
    return {"x": X, "y": Y, "batch_size": 32}


def augmented():
    generator = ImageDataGenerator(rotation_range=20, horizontal_flip=True)
    return {"x": generator.flow(X, Y, batch_size=32)}


def train(folder, data, save_freq, tell):
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten()]
    model = keras.Sequential(
        [keras.Input(X.shape[1:]), *stack, layers.Dropout(0.3), layers.Dense(2)]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    savers = [
        callbacks.ModelCheckpoint(folder / "model.keras"),
        callbacks.BackupAndRestore(folder / "backup", save_freq, delete_checkpoint=False),
        callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: tell()),
    ]
    model.fit(**data(), epochs=EPOCHS, callbacks=savers, verbose=0)
    state = [x.numpy().tobytes() for x in model.variables + model.optimizer.variables]
    (folder / "bits").write_bytes(b"".join(state))


def run_child(steps, *arguments):
    """Kills it a random time after that many steps. Gives whether it was still running then."""
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        try:
            train(*arguments, lambda: os.write(write, b"."))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(write)
    with os.fdopen(read, "rb") as progress:
        if steps is not None:
            progress.read(steps)
            time.sleep(random.uniform(0, 0.03))
            os.kill(child, signal.SIGKILL)
        progress.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.parametrize(("data", "save_freq"), [(arrays, "epoch"), (augmented, 5)])
def test_fifty_kills(data, save_freq, tmp_path):
    random.seed(0)
    keras.utils.set_random_seed(0)  # does its imports once for all children
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    run_child(None, whole, data, "epoch")
    for _ in range(KILLS):
        assert run_child(random.randint(0, 45), broken, data, save_freq)
        if (broken / "model.keras").exists():
            keras.saving.load_model(broken / "model.keras")
    assert (broken / "backup" / "latest.weights.h5").exists()
    run_child(None, broken, data, save_freq)
    assert (broken / "bits").read_bytes() == (whole / "bits").read_bytes()
    assert not list(broken.rglob(".brisk-partial-*/*"))
