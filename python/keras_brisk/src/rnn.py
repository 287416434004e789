"""Recurrent layers."""

from keras_brisk.src.missing import report_missing

__getattr__ = report_missing("keras.backend.rnn")
