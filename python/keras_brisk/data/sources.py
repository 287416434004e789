"""Where a data set's images are. A source gives them by row, in the forms that C reads."""

from __future__ import annotations

import abc
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keras_brisk.data.recipe import Reading

Rows = NDArray[np.int64]

# ImageDataGenerator takes these too. They are rare, so Pillow decodes them, as it does in Keras.
PILLOW_ENDINGS = (".ppm", ".tif", ".tiff")
_PILLOW_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class Source(abc.ABC):
    # How many rows lie in each file, if a file has many.
    shard_rows: Rows | None = None

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def samples(self, rows: Rows) -> tuple[Any, Rows]:
        """An array of images and the rows to take of it, or a tuple with a sample for each row.

        A sample is an image as an array, a path as bytes, or a tuple that places it in a record.
        """

    def name(self, row: int) -> str:
        return f"image {row}"

    def extents(self, rows: Rows) -> list[tuple[str | bytes, int, int]]:
        """The path, offset and size of what will be read from storage. A size of 0 is all."""
        return []


class Selectable(Source):
    """One whose images may turn out to be unreadable."""

    @abc.abstractmethod
    def select(self, rows: Rows) -> Selectable:
        """The source of those rows alone. They are in rising order."""


def _is_readable_in_c(x: NDArray[Any]) -> bool:
    is_dense = x.flags.c_contiguous and x.flags.aligned
    return is_dense and x.dtype.byteorder in "=|" and x.dtype.char in "Bfd"


def _readable_in_c(x: NDArray[Any]) -> NDArray[Any]:
    return x if _is_readable_in_c(x) else np.array(x, np.float32, order="C")


def require_numbers(x: NDArray[Any]) -> None:
    if x.dtype.kind in "OSUcMm":
        raise TypeError(f"Images must hold real numbers, but their dtype is {x.dtype}.")


class ArraySource(Source):
    def __init__(self, images: NDArray[Any]) -> None:
        """The axes are row, y, x and channel. It is never copied as a whole."""
        require_numbers(images)
        self._images = images
        self._is_direct = _is_readable_in_c(images)

    def __len__(self) -> int:
        return len(self._images)

    def samples(self, rows: Rows) -> tuple[Any, Rows]:
        if self._is_direct:
            return self._images, rows
        return _readable_in_c(self._images[rows]), np.arange(len(rows))


class ListSource(Selectable):
    """Paths, PIL images and arrays, of any sizes."""

    def __init__(self, items: Sequence[Any], channels: int, reading: Reading) -> None:
        self._items = items
        self._channels = channels
        self._reading = reading

    def __len__(self) -> int:
        return len(self._items)

    def select(self, rows: Rows) -> ListSource:
        return ListSource([self._items[row] for row in rows], self._channels, self._reading)

    def name(self, row: int) -> str:
        item = self._items[row]
        return item if isinstance(item, str) else getattr(item, "filename", "") or super().name(row)

    def extents(self, rows: Rows) -> list[tuple[str | bytes, int, int]]:
        return [(item, 0, 0) for row in rows if isinstance(item := self._items[row], str)]

    def samples(self, rows: Rows) -> tuple[Any, Rows]:
        return tuple(map(self._sample, rows.tolist())), rows

    def _sample(self, row: int) -> Any:
        item = self._items[row]
        if isinstance(item, str) and not item.lower().endswith(PILLOW_ENDINGS):
            return os.fsencode(item)
        if isinstance(item, np.ndarray):
            return _readable_in_c(np.atleast_3d(item))
        try:
            from PIL import Image
        except ImportError:
            raise ImportError(f"{item}: TIFF and PPM need Pillow: pip install pillow") from None
        try:
            if not isinstance(item, str):
                return self._from_pillow(item)
            with Image.open(item) as image:
                return self._from_pillow(image)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise ValueError(f"{self.name(row)}: {error}") from error

    def _from_pillow(self, image: Any) -> NDArray[Any]:
        from PIL import ImageOps

        if image.width * image.height > self._reading.max_pixels:
            raise ValueError(
                f"it is past the limit of {self._reading.max_pixels} pixels (max_pixels)"
            )
        if self._reading.exif_transpose:
            image = ImageOps.exif_transpose(image)
        # As in Keras, a grey image of more than 8 bits keeps its values.
        is_deep_grey = self._channels == 1 and image.mode in ("I;16", "I")
        if image.mode != _PILLOW_MODES[self._channels] and not is_deep_grey:
            image = image.convert(_PILLOW_MODES[self._channels])
        return _readable_in_c(np.atleast_3d(np.asarray(image)))
