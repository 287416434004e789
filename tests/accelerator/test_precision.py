import keras
import numpy as np
import pytest
from keras import layers

import keras_brisk

X = np.random.default_rng(0).random((12, 6, 6, 2), "float32")
Y = np.arange(12) % 3


def small_cnn(policy):
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(4, 3, activation="relu", dtype=policy), layers.Flatten(dtype=policy)]
    return keras.Sequential([keras.Input(X.shape[1:]), *stack, layers.Dense(3, "softmax")])


def losses(policy):
    model = small_cnn(policy)
    optimizer = keras.optimizers.SGD(0.1)
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=1024.0)
    model.compile(optimizer, "sparse_categorical_crossentropy")
    return model.fit(X, Y, epochs=4, verbose=0).history["loss"]


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_a_mixed_policy_trains_as_float32_does(policy):
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    expected = losses("float32")
    assert expected[-1] < 0.97 * expected[0]
    np.testing.assert_allclose(losses(policy), expected, rtol=2**-7)


def test_int8_predicts_as_float32_does():
    model = small_cnn("float32")
    quantized = keras_brisk.quantize(model, X)
    np.testing.assert_allclose(
        quantized.predict(X, verbose=0), model.predict(X, verbose=0), atol=0.01
    )
