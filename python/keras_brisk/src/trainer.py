"""`fit`, `evaluate` and `predict`, each with its whole step as one compiled program."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src import callbacks as keras_callbacks
from keras.src import optimizers, tree
from keras.src.backend import config
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.trainer import BaseTrainer
from keras.src.utils.python_utils import pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback

from keras_brisk.src.conversion import convert_to_numpy
from keras_brisk.src.output_spec import compute_output_spec
from keras_brisk.src.training.batches import Batches, Step, as_symbols, open_batches, to_tensors
from keras_brisk.src.training.epoch import run_epoch
from keras_brisk.src.transforms import Jitted, value_and_grad

Logs = dict[str, Any]


class Trainer(BaseTrainer):  # type: ignore[misc]
    """The base of `keras.Model`. Keras documents the public methods."""

    def __init__(self) -> None:
        super().__init__()
        self.train_function: Step | None = None
        self.test_function: Step | None = None
        self.predict_function: Step | None = None

    def _forward(self, x: Any, training: bool) -> Any:
        model: Callable[..., Any] = self
        return model(x, training=training) if self._call_has_training_arg else model(x)

    def _track_loss(self, data: Any, training: bool) -> tuple[Any, Any]:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = self._forward(x, training)
        loss = self._compute_loss(x, y, y_pred, sample_weight, training=training)
        rows = next(leaf for leaf in tree.flatten(x) if leaf is not None).shape[0]
        self._loss_tracker.update_state(loss, sample_weight=rows)
        return loss, y_pred

    def _track_metrics(self, data: Any, y_pred: Any) -> Any:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def train_step(self, data: Any) -> Any:
        def scaled_loss() -> tuple[Any, Any]:
            loss, y_pred = self._track_loss(data, training=True)
            return self.optimizer.scale_loss(loss), y_pred

        variables = self.trainable_weights
        if not variables:
            warnings.warn("The model has no trainable weights.", stacklevel=2)
        (_, y_pred), gradients = value_and_grad(scaled_loss, variables, has_aux=True)()
        self.optimizer.apply(gradients, variables)
        return self._track_metrics(data, y_pred)

    def test_step(self, data: Any) -> Any:
        _, y_pred = self._track_loss(data, training=False)
        return self._track_metrics(data, y_pred)

    def predict_step(self, data: Any) -> Any:
        x, _, _ = unpack_x_y_sample_weight(data)
        return self._forward(x, training=False)

    def _make_step(self, name: str) -> Step:
        step = getattr(self, name)
        if "state" in inspect.signature(step).parameters:
            raise TypeError(
                f"{type(self).__name__}.{name} is written for JAX. On Brisk it takes `data` alone "
                "and gets gradients from keras_brisk.value_and_grad: see docs/usage.md."
            )
        if self.run_eagerly:
            return lambda data: step(to_tensors(data))

        def traced_step(data: Any) -> Any:
            try:
                return step(data)
            finally:
                # What add_loss collected means nothing outside the trace.
                self._clear_losses()

        return Jitted(traced_step)

    def make_train_function(self, force: bool = False) -> Step:
        if self.train_function is None or force:
            self.train_function = self._make_step("train_step")
        return self.train_function

    def make_test_function(self, force: bool = False) -> Step:
        if self.test_function is None or force:
            self.test_function = self._make_step("test_step")
        return self.test_function

    def make_predict_function(self, force: bool = False) -> Step:
        if self.predict_function is None or force:
            self.predict_function = self._make_step("predict_step")
        return self.predict_function

    # Variables are made ahead of the first step, where callbacks can find them.
    def _build_to_train(self, first_batch: Callable[[], Any]) -> None:
        # Keras advances this iterator only if something is left to build.
        self._symbolic_build((0, 0, [as_symbols(peek())]) for peek in [first_batch])

    def _build_to_predict(self, first_batch: Callable[[], Any]) -> None:
        if not all(layer.built for layer in self._flatten_layers()):
            x, _, _ = unpack_x_y_sample_weight(as_symbols(first_batch()))
            compute_output_spec(self, x)

    def _callback_list(self, callbacks: Any, batches: Batches, verbose: Any, **more: Any) -> Any:
        if isinstance(callbacks, keras_callbacks.CallbackList):
            return callbacks
        return keras_callbacks.CallbackList(
            callbacks,
            add_progbar=verbose != 0,
            model=self,
            verbose=verbose,
            steps=batches.steps,
            **more,
        )

    @filter_traceback  # type: ignore[untyped-decorator]
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | str = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (most := config.max_epochs()) and epochs > most:
            warnings.warn(f"Limiting epochs to {most}", stacklevel=2)
            epochs = most
        if validation_split and validation_data is None:
            (x, y, sample_weight), validation_data = array_slicing.train_validation_split(
                (x, y, sample_weight), validation_split
            )
        step = self.make_train_function()
        batches = open_batches(
            step, x, y, sample_weight, batch_size, steps_per_epoch, shuffle, class_weight
        )
        self._build_to_train(batches.peek)
        validation = None
        if validation_data is not None:
            val_x, val_y, val_weight = unpack_x_y_sample_weight(validation_data)
            val_size = validation_batch_size or batch_size
            validation = open_batches(
                self.make_test_function(), val_x, val_y, val_weight, val_size, validation_steps
            )

        callbacks = self._callback_list(
            callbacks, batches, verbose, epochs=epochs, add_history=True
        )
        self.stop_training = False
        logs: Logs = {}
        batches.rewind()
        callbacks.on_train_begin()
        try:
            for epoch in range(self._initial_epoch or initial_epoch, epochs):
                self.reset_metrics()
                callbacks.on_epoch_begin(epoch)
                logs = self._epoch_logs(
                    run_epoch(self, "train", self.make_train_function, batches, callbacks)
                )
                if validation is not None and self._should_eval(epoch, validation_freq):
                    # By way of evaluate, which a subclass may override.
                    results = self.evaluate(
                        x=val_x,
                        y=val_y,
                        sample_weight=val_weight,
                        batch_size=val_size,
                        steps=validation_steps,
                        callbacks=callbacks,
                        return_dict=True,
                        _batches=validation,
                    )
                    logs.update({f"val_{name}": value for name, value in results.items()})
                callbacks.on_epoch_end(epoch, logs)
                if self.stop_training:
                    break
        finally:
            batches.close()
        if isinstance(self.optimizer, optimizers.Optimizer) and epochs > 0:
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs)
        return self.history

    def _epoch_logs(self, results: list[Any]) -> Logs:
        logs: Logs = pythonify_logs(
            self._get_metrics_result_or_logs(results[-1] if results else {})
        )
        return logs

    @filter_traceback  # type: ignore[untyped-decorator]
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        batches = kwargs.pop("_batches", None)
        if kwargs:
            raise ValueError(f"Arguments not recognized: {kwargs}")
        if batches is None:
            batches = open_batches(
                self.make_test_function(), x, y, sample_weight, batch_size, steps
            )
        self._build_to_train(batches.peek)
        callbacks = self._callback_list(callbacks, batches, verbose, epochs=1)
        self.stop_evaluating = False
        batches.rewind()
        callbacks.on_test_begin()
        self.reset_metrics()
        with batches:
            logs = self._epoch_logs(
                run_epoch(self, "test", self.make_test_function, batches, callbacks)
            )
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @filter_traceback  # type: ignore[untyped-decorator]
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        batches = open_batches(self.make_predict_function(), x, None, None, batch_size, steps)
        self._build_to_predict(batches.peek)
        callbacks = self._callback_list(callbacks, batches, verbose, epochs=1)
        self.stop_predicting = False
        batches.rewind()
        callbacks.on_predict_begin()
        with batches:
            parts = run_epoch(self, "predict", self.make_predict_function, batches, callbacks)
        callbacks.on_predict_end()
        if not parts:
            raise ValueError("predict: the data gave no batch.")
        return tree.map_structure(
            lambda *arrays: np.concatenate(arrays), *parts, none_is_leaf=False
        )

    def _one_batch(self, step: Step, data: Any, return_dict: bool) -> Any:
        data = to_tensors(data)
        self._build_to_train(lambda: data)
        self.reset_metrics()
        logs = tree.map_structure(convert_to_numpy, step(data))
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        if class_weight is not None:
            if sample_weight is not None:
                raise ValueError(
                    "Arguments `sample_weight` and `class_weight` cannot be specified at the same "
                    "time."
                )
            sample_weight = data_adapter_utils.class_weight_to_sample_weights(y, class_weight)
        return self._one_batch(self.make_train_function(), (x, y, sample_weight), return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        return self._one_batch(self.make_test_function(), (x, y, sample_weight), return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        data = to_tensors((x,))
        self._build_to_predict(lambda: data)
        outputs = self.make_predict_function()(data)
        return tree.map_structure(convert_to_numpy, outputs, none_is_leaf=False)
