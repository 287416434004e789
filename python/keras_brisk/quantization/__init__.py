"""Int8 after training, and training for it.

This package is plain Keras. Importing it registers its layers, so that any backend can load them.
"""

from keras_brisk.quantization.convert import quantize, quantize_aware

__all__ = ["quantize", "quantize_aware"]
