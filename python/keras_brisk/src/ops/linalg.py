"""`keras.ops.linalg`."""

from keras_brisk.src.missing import report_missing

__getattr__ = report_missing("keras.ops.linalg")
