"""Brisk's numbers against those of Keras on JAX, which runs in a process of its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import models
import one_step
import runs

HERE = Path(__file__).parent


def run_on_jax(script, *arguments):
    environment = {"KERAS_BACKEND": "jax", "PYTHONPATH": str(Path(models.__file__).parent)}
    command = [sys.executable, HERE / script, *arguments]
    subprocess.run(command, env=os.environ | environment, check=True)


# In a deep network with ReLU or batch norm, rounding alone moves a gradient by several 1e-3.
SHALLOW, DEEP = 1e-4, 1e-2


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "gradient_bound"),
    [
        ("tiny_mlp", SHALLOW),
        ("wide_mlp", SHALLOW),
        ("convnet", SHALLOW),
        ("resnet20", DEEP),
        slow("hypergraph", SHALLOW),
        slow("elu_resnet", SHALLOW),
        slow("frozen_vgg16", SHALLOW),
        slow("densenet201", DEEP),
        slow("efficientnet", DEEP),
        slow("char_lstm", SHALLOW),
        slow("transformer", SHALLOW),
        slow("unet", SHALLOW),
        slow("masked_gru", SHALLOW),
        slow("separable", DEEP),
    ],
)
def test_one_step_of_a_benchmark_job(name, gradient_bound, tmp_path):
    run_on_jax("one_step.py", name, tmp_path / "jax.npz")
    expected = np.load(tmp_path / "jax.npz")
    job = one_step.without_dropout(name)
    job.model.set_weights([expected[f"arr_{i}"] for i in range(len(job.model.weights))])
    loss, gradient = one_step.loss_and_gradient(job)
    distance = np.linalg.norm(gradient - expected["gradient"]) / np.linalg.norm(
        expected["gradient"]
    )
    print(f"{name}: loss {abs(loss / expected['loss'] - 1):.1e}, gradient {distance:.1e}")
    assert loss == pytest.approx(expected["loss"], rel=1e-5)
    assert distance <= gradient_bound


@pytest.fixture(scope="module")
def on_jax(tmp_path_factory):
    path = tmp_path_factory.mktemp("jax") / "runs.pickle"
    run_on_jax("runs.py", path)
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("name", runs.OPTIMIZERS)
def test_optimizers_on_identical_gradients(name, on_jax):
    np.testing.assert_allclose(runs.optimize(name), on_jax[name], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", runs.MODELS)
def test_a_seeded_fit_with_shuffling_dropout_and_a_short_last_batch(name, on_jax):
    for key, values in runs.train(name).items():
        np.testing.assert_allclose(values, on_jax[name][key], rtol=1e-4, atol=1e-5, err_msg=key)


def test_the_same_seed_gives_the_same_bits():
    first, second = runs.train("cnn"), runs.train("cnn")
    for key in first:
        np.testing.assert_array_equal(first[key], second[key])
