"""`keras.ops.image`."""

from keras_brisk.src.missing import report_missing
from keras_brisk.src.ops.image.resizing import resize as resize
from keras_brisk.src.ops.image.resizing import scale_and_translate as scale_and_translate

__getattr__ = report_missing("keras.ops.image")
