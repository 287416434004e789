"""`keras.ops.image`."""

from keras_brisk.src.missing import report_missing

__getattr__ = report_missing("keras.ops.image")
