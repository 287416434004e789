"""`keras.ops.linalg`."""

from __future__ import annotations

from typing import Any

import numpy as np

from keras_brisk.src.conversion import to_float
from keras_brisk.src.missing import report_missing
from keras_brisk.src.ops.arguments import require_choice
from keras_brisk.src.ops.host import host_call

__getattr__ = report_missing("keras.ops.linalg")


def qr(x: Any, mode: Any = "reduced") -> Any:
    require_choice("qr", "mode", mode, ("reduced", "complete"))
    return host_call("qr", lambda a: np.linalg.qr(a, mode), to_float(x))
