"""Time training on Brisk and on the other Keras backends, in turn, each in its own process.

The first round tries each peer's settings. Later rounds repeat the one that won, and every figure
is that of a backend's fastest run.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
SAVED = HERE.parent / "build" / "bench.json"
PEERS = ("tensorflow", "jax", "torch")
BACKENDS = ("brisk", *PEERS)
RUN_LIMIT_SECONDS = 900

Figures = dict[str, Any]


class Job(NamedTuple):
    gflop: float  # a step's multiply-adds, done directly
    steps_per_execution: int = 0  # what the peers may try, on a job whose steps are short


JOBS = {
    "tiny_mlp": Job(0.0011, 200),
    "wide_mlp": Job(0.50, 50),
    "convnet": Job(1.8, 20),
    "resnet20": Job(31),
    "hypergraph": Job(0.46, 20),
    "transformer": Job(9.7),
    "char_lstm": Job(21),
    "frozen_vgg16": Job(180),
    "elu_resnet": Job(207),
    "efficientnet": Job(13.7),
    "densenet201": Job(75),
}


def settings_to_try(backend: str, job: Job) -> list[list[str]]:
    """Each is a list of NAME=value for the environment, and of flags for time_fit.py."""
    batched = [f"--steps-per-execution={job.steps_per_execution}"] * bool(job.steps_per_execution)
    if backend == "tensorflow":
        plain = [[f"TF_ENABLE_ONEDNN_OPTS={on}", *batched] for on in (0, 1)]
        return [*plain, ["--jit", *batched]]
    if backend == "jax":
        return [[], batched] if batched else [[]]
    return [[], ["--jit"]] if backend == "torch" else [[]]


def measure(name: str, backend: str, setting: list[str]) -> Figures | None:
    flags = [word for word in setting if word.startswith("--")]
    variables = dict(word.split("=") for word in setting if word not in flags)
    environment = os.environ | variables | {"KERAS_BACKEND": backend, "JAX_PLATFORMS": "cpu"}
    environment["CUDA_VISIBLE_DEVICES"] = ""
    command = [sys.executable, str(HERE / "time_fit.py"), name, *flags]
    title = " ".join([name, backend, *setting])
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=RUN_LIMIT_SECONDS
        )
    except subprocess.TimeoutExpired:
        print(f"{title}: stopped after {RUN_LIMIT_SECONDS} s", file=sys.stderr)
        return None
    if done.returncode:
        print(f"{title}: failed\n{done.stderr[-1000:]}", file=sys.stderr)
        return None
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    print(f"{title}: {figures}", file=sys.stderr)
    return figures | {"setting": setting}


def measure_job(name: str, backends: tuple[str, ...], rounds: int) -> dict[str, Figures]:
    best: dict[str, Figures] = {}
    for _ in range(rounds):
        for backend in backends:
            known = best.get(backend)
            for setting in [known["setting"]] if known else settings_to_try(backend, JOBS[name]):
                figures = measure(name, backend, setting)
                if figures and figures["step_ms"] < best.get(backend, {}).get("step_ms", 1e99):
                    best[backend] = figures
    if missing := [backend for backend in backends if backend not in best]:
        sys.exit(f"{name} did not run on {', '.join(missing)}, so there is nothing to compare.")
    return best


def speedup(results: dict[str, Figures]) -> float:
    return float(min(results[peer]["step_ms"] for peer in PEERS) / results["brisk"]["step_ms"])


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def report(results: dict[str, dict[str, Figures]], peak_gflops: float) -> None:
    def across(job: dict[str, Figures], figure: str, style: str) -> list[str]:
        return [format(job[backend][figure], style) for backend in BACKENDS]

    def share_of_peak(name: str, backends: tuple[str, ...]) -> str:
        step_ms = min(results[name][backend]["step_ms"] for backend in backends)
        return f"{1000 * JOBS[name].gflop / step_ms / peak_gflops:.0%}"

    print_table(
        ["ms a step", *BACKENDS, "speed-up", "share of peak: brisk", "best peer"],
        [
            [
                name,
                *across(job, "step_ms", ".4g"),
                f"{speedup(job):.2f}x",
                share_of_peak(name, ("brisk",)),
                share_of_peak(name, PEERS),
            ]
            for name, job in results.items()
        ],
    )
    for title, figure, style in (("warm-up, s", "warmup_s", ".2f"), ("peak MB", "peak_mb", "d")):
        rows = [[name, *across(job, figure, style)] for name, job in results.items()]
        print_table([title, *BACKENDS], rows)
    print_table(
        ["best setting", *PEERS],
        [
            [name, *(" ".join(job[peer]["setting"]) or "default" for peer in PEERS)]
            for name, job in results.items()
        ],
    )
    speedups = [speedup(job) for job in results.values()]
    print(
        f"Speed-up over the best peer: geometric mean {statistics.geometric_mean(speedups):.2f}x, "
        f"least {min(speedups):.2f}x. Measured peak: {peak_gflops:.0f} GFLOP/s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; default all")
    parser.add_argument("--peak", required=True, help="the program built from peak.c")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--reuse-peers", action="store_true", help="time only Brisk, for tuning")
    args = parser.parse_args()
    if unknown := [name for name in args.jobs if name not in JOBS]:
        parser.error(f"no job is named {', '.join(unknown)}. The jobs are {', '.join(JOBS)}.")

    peak_gflops = float(subprocess.run([args.peak], capture_output=True, check=True).stdout)
    saved = json.loads(SAVED.read_text()) if SAVED.exists() else {}
    results, reused = {}, []
    for name in args.jobs or JOBS:
        if args.reuse_peers and name in saved:
            results[name] = saved[name] | measure_job(name, ("brisk",), args.rounds)
            reused.append(name)
            continue
        results[name] = saved[name] = measure_job(name, BACKENDS, args.rounds)
        SAVED.parent.mkdir(exist_ok=True)
        SAVED.write_text(json.dumps(saved, indent=1))
    report(results, peak_gflops)
    if reused:
        print(
            f"Not for publishing: the peers' figures for {', '.join(reused)} are from an older run."
        )


if __name__ == "__main__":
    main()
