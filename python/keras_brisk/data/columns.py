"""What a batch holds beside its images."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keras_brisk.data.sources import Rows

# As the labels: the images themselves.
IMAGES = object()


class OneHot:
    """Made a batch at a time. A row has one class or a list of them."""

    def __init__(self, classes: Any, count: int, dtype: Any = "float32") -> None:
        self._classes = classes
        self._count = count
        self._dtype = dtype

    def __getitem__(self, rows: Rows) -> NDArray[Any]:
        encoded = np.zeros((len(rows), self._count), self._dtype)
        if isinstance(self._classes, np.ndarray):
            encoded[np.arange(len(rows)), self._classes[rows]] = 1
        else:
            for place, row in enumerate(rows):
                encoded[place, self._classes[row]] = 1
        return encoded


def take(column: Any, rows: Rows) -> Any:
    """Those rows of an array, or of each array in a tuple or a dict."""
    if isinstance(column, dict):
        return {name: take(each, rows) for name, each in column.items()}
    if isinstance(column, tuple):
        return tuple(take(each, rows) for each in column)
    return None if column is None else column[rows]


@dataclasses.dataclass(frozen=True)
class Columns:
    labels: Any = None
    weights: Any = None
    more_inputs: tuple[Any, ...] = ()

    def assemble(self, images: Any, rows: Rows) -> Any:
        """The batch, in the structure that `fit` takes."""
        x = (images, *take(self.more_inputs, rows)) if self.more_inputs else images
        if self.labels is None:
            return (x,) if self.more_inputs else x
        if self.labels is IMAGES:
            y = images.copy() if isinstance(images, np.ndarray) else images
        else:
            y = take(self.labels, rows)
        return (x, y) if self.weights is None else (x, y, take(self.weights, rows))
