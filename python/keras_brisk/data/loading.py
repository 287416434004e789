"""One data set's use of the C pipeline: its cache, its clocks, and what it has to tell the user."""

from __future__ import annotations

import functools
import time
from typing import Any

import keras

from keras_brisk import _native
from keras_brisk.data.recipe import NEVER, Fit, Reading, Recipe, Summary
from keras_brisk.data.sources import Rows, Source
from keras_brisk.engine.device import device
from keras_brisk.messages import say_once

# Below this many pixels, decoding at reduced size saves too little to give up Keras's exact pixels.
LARGE_PHOTO = 2**20


def new_loader() -> _native.Loader:
    """On Brisk it shares the device's threads. Under another backend the device stays closed."""
    return _native.new_loader(device().handle if keras.config.backend() == "brisk" else None)


def say_rotation_is_ignored() -> None:
    say_once(
        "Some images carry an EXIF rotation that is not applied, as in Keras, so the model sees "
        "them turned or mirrored. Pass exif_transpose=True to set them upright."
    )


class Loader:
    def __init__(self, source: Source, reading: Reading, cache_bytes: int = 0) -> None:
        self.source = source
        self.reading = reading
        self.cache_bytes = cache_bytes
        # By the clock on the wall: a load's time is shared out as its threads spent theirs.
        self.seconds = {"read": 0.0, "decode": 0.0, "augment": 0.0, "python": 0.0}
        self.bytes_read = 0
        # Of the last load that read anything.
        self.seconds_per_read = 0.0

    @functools.cached_property
    def _native(self) -> tuple[_native.Loader, _native.ImageCache | None]:
        rows, budget = len(self.source), self.cache_bytes
        return new_loader(), _native.new_image_cache(rows, budget) if budget else None

    def _reduce_above(self, recipe: Recipe) -> int:
        if not self.reading.reduced_jpeg or recipe.fit is Fit.REFUSE:
            return NEVER
        return 0 if recipe.resamples else LARGE_PHOTO

    def load(
        self, rows: Rows, recipe: Recipe, draws: tuple[int, int, int], target: Any, first_row: int
    ) -> None:
        """`draws` is the seed, the pass, and the first row's position in it."""
        start = time.perf_counter()
        loader, cache = self._native
        reading = self.reading.native(recipe.channels, self._reduce_above(recipe), recipe.size)
        samples = self.source.samples(rows)
        middle = time.perf_counter()
        summary = Summary(
            *_native.load_images(loader, *samples, reading, cache, recipe, draws, target, first_row)
        )
        if summary.failed >= 0:
            raise ValueError(self._explain(int(rows[summary.failed]), summary.failure))
        share = (time.perf_counter() - middle) / (sum(summary.thread_seconds) or 1)
        for stage, seconds in zip(self.seconds, summary.thread_seconds, strict=False):
            self.seconds[stage] += seconds * share
        self.seconds["python"] += middle - start
        if summary.bytes_read:
            self.bytes_read += summary.bytes_read
            self.seconds_per_read = summary.thread_seconds[0] / len(rows)
            self._remark(summary, recipe)

    def _explain(self, row: int, failure: str) -> str:
        problem = f"{self.source.name(row)}: {failure}."
        if failure.endswith("image_size"):
            return problem
        if self.reading.on_error == "skip":
            return f"{problem} It was readable when the data set was opened."
        return (
            f'{problem} `brisk check-data` lists all such images; on_error="skip" leaves them out.'
        )

    def _remark(self, summary: Summary, recipe: Recipe) -> None:
        if summary.rotated >= 0 and not self.reading.exif_transpose:
            say_rotation_is_ignored()
        if summary.has_deep:
            say_once("Some PNGs have 16 bits a channel. They are scaled to 0-255 like all others.")
        if summary.has_reduced and not recipe.resamples:
            say_once(
                "Large JPEGs are decoded at reduced size, which is faster and smoother than "
                "Keras's resizing. Pass reduced_jpeg=False for the very pixels that Keras gives."
            )
        if summary.is_cache_full:
            say_once(
                "The cache is full, so the remaining images are decoded in every epoch. "
                "Give cache() a larger budget if there is memory for it."
            )
