"""Making the record of a visit."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from keras_brisk.doctor.record import Count, Frozen, Machine, Record
from keras_brisk.doctor.work import bytes_of, work_of
from keras_brisk.engine import plugins
from keras_brisk.engine.device import TensorType, chosen_name, device
from keras_brisk.engine.executable import Executable
from keras_brisk.src.distribution.replicas import Replicas
from keras_brisk.src.training.frozen import Cut, FrozenCache, Obstacle

if TYPE_CHECKING:
    from keras_brisk.doctor.visit import Tally, Visit


@functools.cache
def _present_hardware() -> plugins.Kind | None:
    return next((kind for kind in plugins.ACCELERATORS if kind.has_hardware()), None)


def _machine(replicas: int) -> Machine:
    description = device().description
    kind = description.partition(" ")[0]
    found = Machine(description, kind, device().chips, replicas, len(os.sched_getaffinity(0)))
    if kind not in ("cpu", "xla-cpu") or (idle := _present_hardware()) is None:
        return found
    remedies = [f"run {idle.install_command}"] if idle.plugin() is None else []
    if chosen_name() != "auto":
        remedies.append(f"unset BRISK_DEVICE, which is {chosen_name()!r}")
    remedy = f"To use it, {' and '.join(remedies) or 'start Python again'}."
    return found._replace(idle_hardware=idle.hardware, remedy=remedy)


def _frozen(step: Executable, cache: FrozenCache) -> Frozen | None:
    cut, obstacle = Cut.of(step, set()), cache.obstacle
    flops = cut.blocked_flops + (0 if cache.rest else cut.frozen_flops)
    if cut.blocked_flops > cut.frozen_flops:
        layer = cut.obstacle or "an op"
        obstacle = (
            Obstacle(f"{layer} is random", "Move that layer after the frozen ones, or remove it.")
            if cut.is_obstacle_random
            else Obstacle(f"{layer} mixes the rows of a batch", "Make that layer act row by row.")
        )
    elif cache.rest:
        return Frozen(cut.frozen_flops, cut.frozen_flops / cut.flops, None)
    return Frozen(flops, flops / cut.flops, *obstacle) if obstacle and flops else None


def chart_of(visit: Visit, is_over: bool) -> Callable[[], Record]:
    """Takes what it needs of the model and the data now, and leaves the costs for when asked."""
    assert visit.training is not None
    model, batches, step = visit.model, visit.training.batches, visit.step

    def count(tally: Tally | None) -> Count:
        counted = Count(0, 0) if tally is None else tally.count
        return Count(counted.done, counted.done) if is_over else counted

    cache = batches.frozen_cache
    record = functools.partial(
        Record,
        books={scope: dict(book) for scope, book in visit.ledger.books.items()},
        steps=count(visit.training),
        validation_steps=count(visit.validation),
        epochs=Count(visit.epochs.done, visit.epochs.done) if is_over else visit.epochs,
        source=batches.describe(),
        validation=None if visit.validation is None else visit.validation.batches.describe(),
        compile_count=visit.compile_count,
        compiles=list(visit.compiles),
        host_op=visit.host_op,
        frozen=_frozen(step, cache) if step and cache else None,
        batch_watchers=visit.batch_watchers,
        timeline=list(visit.ledger.timeline),
    )
    step = visit.step_that_runs
    replicas = max(1, len(Replicas.of(model).numbers))
    weight_bytes = sum(bytes_of(TensorType(x.dtype, x.shape)) for x in model.trainable_weights)
    is_float32 = model.compute_dtype == "float32"

    def complete() -> Record:
        work = None if step is None else work_of(step, weight_bytes, is_float32)
        return record(machine=_machine(replicas), work=work)

    return complete
