"""Makes a model's variables ahead of its first step, where callbacks can find them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from keras.src import tree
from keras.src.backend.common import KerasTensor, StatelessScope
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight

from keras_brisk.src.output_spec import compute_output_spec
from keras_brisk.src.training.diagnosis import traced_value_error


def _is_built(model: Any) -> bool:
    return all(layer.built for layer in model._flatten_layers())


def _as_symbols(batch: Any) -> Any:
    return tree.map_structure(lambda x: KerasTensor(x.shape, x.dtype), batch, none_is_leaf=False)


def build_for(model: Any, phase: str, first_batch: Callable[[], Any], is_custom: bool) -> None:
    """Whatever this leaves unbuilt, the first step builds. `is_custom` is of that step."""
    batch = None

    def symbolic_batches() -> Iterator[Any]:
        nonlocal batch
        batch = first_batch()
        yield 0, 0, [_as_symbols(batch)]

    try:
        if phase != "predict":
            # Keras advances the iterator only if it needs a batch.
            model._symbolic_build(symbolic_batches())
        elif not _is_built(model):
            batch = first_batch()
            compute_output_spec(model, unpack_x_y_sample_weight(_as_symbols(batch))[0])
    except Exception as error:
        if traced_value_error(error):
            # The model reads values. Its step decides whether that is an error.
            if not _is_built(model):
                with StatelessScope():
                    model(unpack_x_y_sample_weight(batch)[0])
        # A step of the user's own need not call the model. If it does, it meets the error again.
        elif batch is None or not is_custom:
            raise
