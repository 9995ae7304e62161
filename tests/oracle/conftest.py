import json
import os
import pathlib
import subprocess

import pytest
from safetensors.torch import load_file

PROGRAMS = pathlib.Path(os.environ["RESIDUA_PROGRAMS"])


@pytest.fixture
def residua(tmp_path):
    def run(*arguments):
        command = [PROGRAMS / "residua", *map(str, arguments), "--device", "cpu", "--json", "-"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def probe(tmp_path):
    def run(*arguments):
        result = tmp_path / "probe.safetensors"
        subprocess.run([PROGRAMS / "residua_probe", *map(str, arguments), result], check=True)
        return load_file(result)

    return run
