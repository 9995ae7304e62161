"""The installed package, with its generated options, under mypy and ruff."""

import os
import pathlib
import shutil
import subprocess
import sys

import residua

CHECKOUT = pathlib.Path(__file__).parents[2]
PACKAGE = os.path.dirname(residua.__file__)
USE = """
import numpy as np
import residua

run = residua.train("flowers", epochs=3, optimizer="adamw", image_size=(96, 320), mean=[0.5])
model = residua.load(run.weights, device="cpu")
rows, paths = model.embed("photos", return_paths=True)
print(model.predict(np.zeros((1, 8, 8))).argmax(1), model.evaluate("flowers", split="test"))
residua.bench(model=["resnet18", "resnet50"], batch_size="auto")

residua.train(epoch=3)  # type: ignore[call-arg]
residua.train(epochs="3")  # type: ignore[arg-type]
residua.train(optimizer="adamx")  # type: ignore[arg-type]
"""


def test_mypy_passes_the_package_and_catches_wrong_options():
    """Under --strict, an ignore that silences no error is itself one."""
    pathlib.Path("use.py").write_text(USE)
    # mypy hides the errors of installed packages, so it is given this one as source.
    shutil.copytree(PACKAGE, "residua", ignore=shutil.ignore_patterns("bin", "lib", "share"))
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir=/dev/null"]
    subprocess.run([*command, "residua", "use.py"], check=True)


def test_ruff_passes_the_generated_options():
    command = ["ruff", "check", "--no-cache", "--config", CHECKOUT / "ruff.toml", "--ignore=E501"]
    subprocess.run([*command, f"{PACKAGE}/_options.py"], check=True)
