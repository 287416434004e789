"""Runs one of the timing scripts in a process of its own, for a limited time."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Any

FAILED = "failed"
ON_THE_CPU = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "KERAS_TORCH_DEVICE": "cpu"}


def _lines(file: IO[bytes]) -> list[str]:
    file.seek(0)
    return file.read().decode(errors="replace").splitlines()


def _wait(process: subprocess.Popen[bytes], limit: float) -> int | None:
    try:
        return process.wait(limit)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # The whole group, since PyTorch compiles in children of its own.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def measure(script: str, backend: str, words: list[str], limit: float) -> dict[str, Any]:
    """The figures that the script printed, its `seconds`, and a `problem` if it did not finish.

    A word of the form NAME=value goes to the environment, and any other to the script.
    """
    variables = [word for word in words if "=" in word and not word.startswith("-")]
    environment = os.environ | ON_THE_CPU | dict(word.split("=") for word in variables)
    arguments = [word for word in words if word not in variables]
    start = time.monotonic()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name(script), *arguments],
            env=environment | {"KERAS_BACKEND": backend},
            stdout=output,
            stderr=errors,
            process_group=0,
        )
        code = _wait(process, limit)
        result: dict[str, Any] = {"seconds": round(time.monotonic() - start, 1)}
        for line in _lines(output):
            if line.startswith('{"'):
                with contextlib.suppress(json.JSONDecodeError):
                    result |= json.loads(line)
        if code is None:
            result["problem"] = f"stopped after {limit:.0f} s"
        elif code:
            result["problem"] = FAILED
            print(*_lines(errors)[-15:], sep="\n", file=sys.stderr)
    return result
