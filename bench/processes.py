"""Time a job in one process of one thread, and in several over MPI, in turn."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path


def step_ms(job: str, count: int) -> float:
    script = Path(__file__).with_name("time_fit.py")
    command = ["mpirun", "-n", str(count), sys.executable, str(script), job, "--data-parallel"]
    settings = {"KERAS_BACKEND": "brisk", "BRISK_DEVICE": "cpu", "BRISK_THREADS": "1"}
    output = subprocess.check_output(command, env=os.environ | settings, text=True)
    # The processes' lines may run into one another.
    return max(map(float, re.findall(r'"step_ms": ([\d.]+)', output)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", default="resnet20")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [
        [step_ms(options.job, count) for count in (1, options.processes)]
        for _ in range(options.rounds)
    ]
    one, several = map(min, zip(*rounds, strict=True))
    print(f"{options.job}: {one:.1f} ms alone, {several:.1f} ms together, {one / several:.2f}x")


if __name__ == "__main__":
    main()
