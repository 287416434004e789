"""Finding how long an endless generator takes to come round, by watching for two of its rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from keras_brisk.src.transforms import flatten

# Shorter rows could be equal by chance.
_FEWEST_ELEMENTS = 4
_FEWEST_SIGHTINGS = 3


class _Marker:
    def __init__(self, row: Any, column: int) -> None:
        self._row = row.copy()
        self._value = row[column].item()
        self.sightings: list[int] = []

    def look(self, rows: Any, column: list[Any], number: int) -> None:
        """One column rules out most batches at little cost."""
        if self._value in column and any(
            np.array_equal(rows[place], self._row)
            for place, value in enumerate(column)
            if value == self._value
        ):
            self.sightings.append(number)


class Repeats:
    def __init__(self) -> None:
        self._markers: list[_Marker] = []
        self._column = self._width = self._batches = 0

    def see(self, batch: Any) -> None:
        x = batch[0] if type(batch) is tuple and batch else batch
        if not isinstance(x, np.ndarray):
            x = next(iter(flatten(x)[0]), None)
        self._batches += 1
        if not isinstance(x, np.ndarray) or x.ndim < 2 or not x.size or not x.flags.c_contiguous:
            return
        rows = x.reshape(len(x), -1)
        if self._batches == 1 and len(rows) > 1 and rows.shape[1] >= _FEWEST_ELEMENTS:
            differences = np.flatnonzero(rows[0] != rows[1])
            if len(differences):
                self._column, self._width = differences[len(differences) // 2], rows.shape[1]
                self._markers = [_Marker(row, self._column) for row in rows[:2]]
        if rows.shape[1] == self._width:
            column = rows[:, self._column].tolist()
            for marker in self._markers:
                marker.look(rows, column, self._batches)

    @property
    def period(self) -> float | None:
        """In batches. Rows that the data merely holds several times would not keep in step."""
        seen = [marker.sightings for marker in self._markers]
        counts = list(map(len, seen))
        if min(counts, default=0) < _FEWEST_SIGHTINGS or max(counts) - min(counts) > 1:
            return None
        return sum(each[-1] - each[0] for each in seen) / (sum(counts) - len(seen))
