"""Reading URLs through fsspec, a few blocks ahead, with a bounded number of retries."""

from __future__ import annotations

import collections
import itertools
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

BLOCK_BYTES = 1 << 22
BLOCKS_AHEAD = 4
# After each of these waits, in seconds, a request is made again.
RETRY_WAITS = (0.2, 0.8, 3.2)
_FINAL_STATUSES = (400, 401, 403, 404, 410)


def is_url(path: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path) is not None


def _is_final(error: BaseException) -> bool:
    """Over HTTP, fsspec reports any failure as a missing file, with the real one as its cause."""
    if isinstance(error, FileNotFoundError) and error.__cause__ is not None:
        return _is_final(error.__cause__)
    if (getattr(error, "status", None) or getattr(error, "code", None)) in _FINAL_STATUSES:
        return True
    return isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError)


class Remote:
    """One file, or a pattern for some."""

    def __init__(self, url: str, storage_options: dict[str, Any]) -> None:
        self._url = url
        self._storage_options = storage_options
        self._is_http = url.startswith(("http://", "https://"))
        # A signed URL's query is a secret.
        self.name = url.partition("?")[0] if self._is_http else url
        try:
            import fsspec

            self._system, self._path = fsspec.core.url_to_fs(url, **storage_options)
        except ImportError as error:
            raise ImportError(
                f"Reading {self.name} needs fsspec and its plug-in for that kind of URL: "
                f"pip install 'keras-brisk[remote]'. {error}"
            ) from error

    def _ask(self, request: Callable[[], T]) -> T:
        waits = iter(RETRY_WAITS)
        while True:
            try:
                return request()
            except Exception as error:  # each file system has exceptions of its own
                cause = error.__cause__ or error
                reason = f"{type(cause).__name__}: {cause}".replace(self._url, self.name)
                if _is_final(error):
                    kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
                    raise kind(f"{self.name} cannot be read ({reason})") from None
                if (wait := next(waits, None)) is None:
                    attempts = len(RETRY_WAITS) + 1
                    raise OSError(f"{self.name} failed {attempts} times ({reason})") from None
            time.sleep(wait)

    def expand(self) -> list[Remote]:
        if not re.search(r"\*" if self._is_http else r"[*?\[]", self.name):
            return [self]
        found = self._ask(lambda: self._system.glob(self._path, detail=True))
        paths = sorted(path for path, facts in found.items() if facts["type"] != "directory")
        scheme = "" if self._is_http else self._url.partition("://")[0] + "://"
        return [Remote(scheme + path, self._storage_options) for path in paths]

    def _block(self, start: int, size: int) -> bytes:
        end = min(start + BLOCK_BYTES, size)

        def request() -> bytes:
            block: bytes = self._system.cat_file(self._path, start=start, end=end)
            # A plain web server answers a request for a range with the whole file.
            if len(block) != end - start and (start, len(block)) != (0, size):
                raise OSError(f"asked for {end - start} bytes at {start}, and got {len(block)}")
            return block

        return self._ask(request)

    def chunks(self) -> Iterator[bytes]:
        size = self._ask(lambda: self._system.size(self._path))
        if not size:
            yield self._ask(lambda: self._system.cat_file(self._path))
            return
        yield (first := self._block(0, size))
        threads = ThreadPoolExecutor(BLOCKS_AHEAD, "brisk-download")
        try:
            starts = range(len(first), size, BLOCK_BYTES)
            requests = (threads.submit(self._block, start, size) for start in starts)
            ahead = collections.deque(itertools.islice(requests, BLOCKS_AHEAD))
            while ahead:
                block = ahead.popleft().result()
                ahead.extend(itertools.islice(requests, 1))
                yield block
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
