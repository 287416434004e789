"""What Brisk has to say goes to stderr, so that it never mixes with a program's output."""

import functools
import sys


def say(message: str) -> None:
    print(f"brisk: {message}", file=sys.stderr)


say_once = functools.lru_cache(maxsize=256)(say)
