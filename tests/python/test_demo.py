import gzip
import os
import re

import keras
import pytest

import models
from keras_brisk.cli import fashion_mnist
from support import run_python

DEMO = "import sys, keras_brisk.cli; sys.exit(keras_brisk.cli.main(['demo']))"
NO_OTHER_BACKEND = "import time_fit; time_fit.hide_other_frameworks(); "


def test_the_demo_needs_no_other_backend_and_reports_its_run():
    bench = os.path.dirname(models.__file__)
    done = run_python(NO_OTHER_BACKEND + DEMO, KERAS_BACKEND="jax", PYTHONPATH=bench)
    assert done.returncode == 0, done.stderr
    assert "469/469" in done.stdout
    assert re.search(r"Device: +cpu \(\w+, \d+ threads?\)", done.stdout)
    assert re.search(r"Speed: +[\d,]+ images a second", done.stdout)
    assert float(re.search(r"Test accuracy: ([\d.]+)%", done.stdout)[1]) > 80


def test_one_epoch_of_the_benchmarks_convnet_passes_80_percent():
    (x, y), (test_x, test_y) = fashion_mnist.load()
    job = models.convnet()
    job.model.fit(x[..., None] / 255, y, batch_size=job.batch, verbose=0)
    assert job.model.evaluate(test_x[..., None] / 255, test_y, job.batch, verbose=0)[1] > 0.8


def test_a_missing_device_is_one_line_and_no_traceback():
    done = run_python(DEMO, BRISK_DEVICE="tpu")
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("brisk: BRISK_DEVICE is 'tpu'")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "contents",
    [
        b"not gzip",
        gzip.compress(bytes(1000))[:20],
        gzip.compress(b"\0\0"),
        gzip.compress(bytes(16)),
        gzip.compress(b"\0\0\x08\x03" + b"\0\0\0\x02" * 3 + bytes(7)),
    ],
    ids=["plain", "cut gzip", "cut header", "wrong magic", "cut pixels"],
)
def test_a_damaged_file_is_named(contents, tmp_path):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(contents)
    with pytest.raises(OSError, match=r"cannot read .*train-images"):
        fashion_mnist.load(tmp_path)


def test_without_the_package_keras_downloads(tmp_path, monkeypatch):
    def offline():
        raise Exception("URL fetch failure")

    monkeypatch.setattr(keras.datasets.fashion_mnist, "load_data", offline)
    with pytest.raises(OSError, match=r"URL fetch failure.*dataset-fashion-mnist"):
        fashion_mnist.load(tmp_path / "absent")
