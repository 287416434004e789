"""Keras's view of the devices: one CPU, in one process."""

import contextlib

from keras_brisk.src.missing import report_missing

__getattr__ = report_missing("keras.distribution")


def list_devices(device_type: str | None = None) -> list[str]:
    return ["cpu:0"] if (device_type or "cpu").lower() == "cpu" else []


def get_device_count(device_type: str | None = None) -> int:
    return len(list_devices(device_type))


def num_processes() -> int:
    return 1


def process_id() -> int:
    return 0


def device_scope(device_name: str) -> contextlib.AbstractContextManager[None]:
    if str(device_name).lower() not in ("cpu", "cpu:0"):
        raise ValueError(f"Brisk has no device {device_name!r}. Its devices are {list_devices()}.")
    return contextlib.nullcontext()
