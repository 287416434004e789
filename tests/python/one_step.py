"""Run as `one_step.py JOB FILE`, this saves a job's weights and what one SGD step makes of them."""

import sys

import keras
import numpy as np

from models import JOBS
from odd_models import ODD_JOBS

# In a deep network with ReLU or batch norm, rounding alone moves a gradient by several 1e-3.
DEEP_JOBS = ("resnet20", "densenet201", "efficientnet", "separable")
GRADIENT_BOUNDS = {name: 1e-2 if name in DEEP_JOBS else 1e-4 for name in JOBS | ODD_JOBS}


def without_dropout(name):
    job = (JOBS | ODD_JOBS)[name]()
    for layer in job.model._flatten_layers():
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0
    config = job.model.get_compile_config()
    job.model.compile(keras.optimizers.SGD(1.0), job.model.loss, config["loss_weights"])
    return job


def loss_and_gradient(job):
    """At a learning rate of 1, the step is the gradient."""

    def flat_weights():
        return np.concatenate([np.ravel(w.numpy()) for w in job.model.trainable_weights])

    before = flat_weights()
    x, y = job.draw(np.random.default_rng(0), job.batch)
    history = job.model.fit(x, y, batch_size=job.batch, shuffle=False, verbose=0)
    return history.history["loss"][0], before.astype("float64") - flat_weights()


def assert_same(name, path):
    """As what was saved at `path`, from the same weights."""
    expected = np.load(path)
    job = without_dropout(name)
    job.model.set_weights([expected[f"arr_{i}"] for i in range(len(job.model.weights))])
    loss, gradient = loss_and_gradient(job)
    loss_distance = abs(loss / expected["loss"] - 1)
    distance = np.linalg.norm(gradient - expected["gradient"]) / np.linalg.norm(
        expected["gradient"]
    )
    print(f"{name}: loss {loss_distance:.1e}, gradient {distance:.1e}")
    assert loss_distance <= 1e-5, loss_distance
    assert distance <= GRADIENT_BOUNDS[name], distance


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    job = without_dropout(sys.argv[1])
    weights = job.model.get_weights()
    loss, gradient = loss_and_gradient(job)
    np.savez(sys.argv[2], *weights, loss=loss, gradient=gradient)
