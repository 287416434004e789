"""The error for an op that Brisk does not have."""

from collections.abc import Callable
from typing import Any, NoReturn

# Keras composes these from other ops, if `hasattr` finds that the backend has none of its own.
_COMPOSED_BY_KERAS = """
    allclose angle argpartition array_split blackman cbrt copysign corrcoef correlate cov
    deg2rad diagflat divide_no_nan dsplit dstack empty_like exp2 fabs fliplr flipud
    float_power fmax fmin fmod gcd geomspace hamming hanning histogram hsplit hypot
    layer_normalization lgamma nanargmax nanargmin nancumprod nancumsum nanmax nanmean
    nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar rad2deg
    rms_normalization squareplus vsplit
"""


def report_missing(namespace: str) -> Callable[[str], Callable[..., NoReturn]]:
    """The `__getattr__` for a module of ops.

    A missing op fails when it is called, not when it is looked up, which Keras does on import.
    """

    def module_getattr(name: str) -> Callable[..., NoReturn]:
        if name.startswith("_") or name in _COMPOSED_BY_KERAS.split():
            raise AttributeError(name)

        def missing_op(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(f"{namespace}.{name} is not implemented in Brisk yet.")

        return missing_op

    return module_getattr
