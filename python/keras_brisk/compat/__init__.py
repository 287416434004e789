"""The names that TPU scripts for TensorFlow use, as a thin layer over `DataParallel`."""

from keras_brisk.compat.strategy import TPUClusterResolver, TPUStrategy
from keras_brisk.compat.tpu_model import keras_to_tpu_model

__all__ = ["TPUClusterResolver", "TPUStrategy", "keras_to_tpu_model"]
