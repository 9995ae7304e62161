"""These tests run in an environment in which the wheel is installed, beside PyTorch."""

import json
import os
import pathlib
import subprocess
import sys
import textwrap

import numpy as np
import pytest

PROGRAM = pathlib.Path(sys.executable).with_name("residua")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def colours():
    """Noisy red, green and blue images, with their labels."""
    labels = np.arange(96) % 3
    images = np.random.default_rng(1).integers(128, size=(96, 12, 12, 3), dtype="u1")
    images[np.arange(96), :, :, labels] += 100
    return images, labels


@pytest.fixture(scope="session")
def weights(colours, tmp_path_factory):
    import residua

    return residua.train(
        colours, epochs=4, batch_size=16, out=tmp_path_factory.mktemp("run")
    ).weights


@pytest.fixture
def program():
    def run(*arguments):
        command = [PROGRAM, *map(str, arguments), "--json", "-"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return json.loads(done.stdout) if done.returncode == 0 else done.stderr

    return run


@pytest.fixture
def script(colours):
    """Runs Python in a process of its own. It finds `colours` in colours.npz."""
    np.savez("colours.npz", x=colours[0], y=colours[1])

    def run(code, *arguments, launcher=(), **variables):
        pathlib.Path("script.py").write_text(textwrap.dedent(code))
        return subprocess.run(
            [*launcher, sys.executable, "script.py", *map(str, arguments)],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        )

    return run
