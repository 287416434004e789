"""Time a step on the device that BRISK_DEVICE leads to, beside JAX on the same hardware."""

from __future__ import annotations

import argparse
import math
import os
import time

from keras_brisk.engine import plugins
from process import FAILED, measure

# The quickest first, since the time may run out.
JOBS = (
    "tiny_mlp",
    "wide_mlp",
    "convnet",
    "resnet20",
    "transformer",
    "char_lstm",
    "hypergraph",
    "frozen_vgg16",
    "elu_resnet",
    "efficientnet",
    "densenet201",
)
SHORT_JOBS, SHORT_STEPS_PER_EXECUTION = ("tiny_mlp",), 16


def settings() -> list[str]:
    """They undo the benchmark's own, and give both sides the same precision and no cache."""
    choice = os.environ.get("BRISK_DEVICE") or "auto"
    device = plugins.resolve(choice)
    if device == "cpu":
        raise SystemExit("There is no accelerator. BRISK_DEVICE=xla-cpu times XLA's CPU plugin.")
    platform = "tpu" if "libtpu" in device else "cpu" if "cpu" in device else "gpu"
    if platform == "gpu":
        platform = "rocm" if "rocm" in device else "cuda"
    usual = "bfloat16" if platform == "tpu" else "float32"
    return [
        f"BRISK_DEVICE={choice}",
        "BRISK_CACHE=off",
        f"JAX_PLATFORMS={platform}",
        f"JAX_DEFAULT_MATMUL_PRECISION={os.environ.get('BRISK_MATMUL_PRECISION') or usual}",
        f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', '0')}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--seconds", type=float, default=86400, help="stop after this long")
    parser.add_argument("--rounds", type=int, default=1, help="the best of this many, in turn")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    words = settings()
    has_failed = False

    print("| Job | Brisk, ms | JAX, ms | Brisk / JAX |\n| --- | ---: | ---: | ---: |")
    for job in options.jobs:
        tries = [("brisk", []), ("jax", [])]
        if job in SHORT_JOBS:
            tries.append(("jax", [f"--steps-per-execution={SHORT_STEPS_PER_EXECUTION}"]))
        best = {"brisk": math.inf, "jax": math.inf}
        for backend, knobs in tries * options.rounds:
            if (left := deadline - time.monotonic()) > 0:
                result = measure("time_fit.py", backend, [job, *knobs, *words], left)
                has_failed |= backend == "brisk" and result.get("problem") == FAILED
                best[backend] = min(best[backend], result.get("step_ms", math.inf))
        cells = [f"{ms:.3g}" if ms < math.inf else "not timed" for ms in best.values()]
        ratio = f"{best['brisk'] / best['jax']:.2f}" if math.inf not in best.values() else ""
        print(f"| {job} | {' | '.join(cells)} | {ratio} |", flush=True)
    if has_failed:
        raise SystemExit("Brisk failed on a job.")


if __name__ == "__main__":
    main()
