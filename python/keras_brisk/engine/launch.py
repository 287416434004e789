"""What `mpirun` and its like tell a process through its environment."""

from __future__ import annotations

import os

# Open MPI's names, MPICH's, and Slurm's.
_PROCESSES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_ON_THIS_MACHINE = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")


def _count(names: tuple[str, ...]) -> int:
    values = [os.environ.get(name, "") for name in names]
    return next((int(value) for value in values if value.isdecimal()), 1)


def process_count() -> int:
    return _count(_PROCESSES)


def share_processors() -> None:
    """Processes that are not bound to cores of their own would each take all of them."""
    if (neighbours := _count(_ON_THIS_MACHINE)) > 1 and not os.environ.get("BRISK_THREADS"):
        own = len(os.sched_getaffinity(0))
        launchers = len(os.sched_getaffinity(os.getppid()))
        os.environ["BRISK_THREADS"] = str(max(1, min(own, launchers // neighbours)))
