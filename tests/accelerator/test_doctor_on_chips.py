"""The doctor where runs are asynchronous, and shared among chips."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_brisk
from support import floats

X, Y = floats(128, 96), np.arange(128) % 3


def classifier(width):
    keras.utils.set_random_seed(0)
    frozen = layers.Dense(width, "tanh", trainable=False)
    model = keras.Sequential([keras.Input((96,)), frozen, layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model


def test_replicas_share_the_cache_of_frozen_outputs(monkeypatch):
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    cached, plain = classifier(96), classifier(96)
    cached.fit(X, Y, batch_size=64, epochs=3, verbose=0)
    monkeypatch.setenv("BRISK_FROZEN_CACHE_MB", "0")
    plain.fit(X, Y, batch_size=64, epochs=3, verbose=0)
    seconds = keras_brisk.report(cached).seconds
    assert min(seconds["caching"], seconds["transfer"], seconds["compute"]) > 0
    np.testing.assert_allclose(cached.get_weights()[-2], plain.get_weights()[-2], atol=1e-6)


def test_late_failures_keep_their_step_and_their_sample():
    model, x = classifier(4), X.copy()
    x[41, 7] = np.nan
    with pytest.raises(ValueError, match=r"label of sample 2, .* start at 1"):
        model.fit(X, Y + 1, batch_size=8, verbose=0)
    with pytest.warns(RuntimeWarning, match="step 6 of epoch 1.* NaN in sample 41") as caught:
        model.fit(x, Y, batch_size=8, epochs=2, shuffle=False, verbose=0)
    assert len(caught) == 1
