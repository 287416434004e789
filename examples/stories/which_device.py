"""The model was really on the CPU, and nothing said so.

Brisk names its device. One that was asked for and is missing is an error, and an accelerator that
idles beside a busy CPU is the finding `accelerator-unused`.
"""

import keras_brisk  # isort: skip - before Keras, it selects the backend
import os
import subprocess
import sys

import keras
import numpy as np

if sys.argv[1:] == ["--train"]:
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(np.ones((64, 8)), np.ones(64), verbose=0)
    print(f"trained on {keras_brisk.report(model).device}")
else:
    for device in ("auto", "tpu"):
        environment = {**os.environ, "BRISK_DEVICE": device}
        command = [sys.executable, __file__, "--train"]
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        print(f"BRISK_DEVICE={device}: {(run.stdout or run.stderr).splitlines()[-1]}")
