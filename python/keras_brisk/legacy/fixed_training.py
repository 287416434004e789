"""Calls that fix `training`, which in Keras 3.16 then holds for the layers that run after them."""

from __future__ import annotations

from typing import Any

from keras import layers

from keras_brisk.messages import say_once


def as_layer(layer: Any, keywords: dict[str, Any], name: str | None = None, **options: Any) -> Any:
    """Keras 3 may override what a graph has fixed, but not a Lambda's arguments."""
    options |= {"arguments": keywords, "dtype": layer.dtype_policy}
    if not keywords.get("training"):
        return layers.Lambda(layer, name=name, **options)
    # A Pipeline hands each step the `training` that it was given, so the last one puts that back.
    steps = [layers.Lambda(layer, **options), layers.Dropout(0.0, dtype=layer.dtype_policy)]
    return layers.Pipeline(steps, name=name)


def _has_noise(layer: Any) -> bool:
    if hasattr(layer, "recurrent_dropout"):
        return bool(layer.dropout or layer.recurrent_dropout)
    return bool(getattr(layer, "rate", True))


def dependent_layers(layer: Any) -> set[Any]:
    """Those in it whose results depend on `training`."""
    return {
        each
        for each in layer._flatten_layers()
        if (each.trainable and isinstance(each, layers.BatchNormalization))
        or (each._seed_generators and _has_noise(each))
        or (each._call_has_training_arg and not type(each).__module__.startswith("keras."))
    }


def remark(model: Any) -> None:
    """On what `as_layer` cannot help: a Pipeline that is given no `training` takes it as True."""
    lambdas = [each for each in model._flatten_layers() if isinstance(each, layers.Lambda)]
    fixed = {each: each.arguments["training"] for each in lambdas if "training" in each.arguments}
    if not dependent_layers(model).difference(*map(dependent_layers, fixed)):
        return
    if any(fixed.values()):
        say_once(
            f"a part of {model.name!r} always runs as in training. So that the rest does not, use "
            "predict or model(x, training=False), and not a bare model(x)."
        )
    if not all(fixed.values()):
        say_once(
            f"a part of {model.name!r} is called with training=False. In Keras 3.16 that also "
            "holds, during fit, for any dropout or batch norm after it. Predictions are the same."
        )
