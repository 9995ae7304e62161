import json
import os
import pathlib
import subprocess

import pytest

PROGRAMS = pathlib.Path(os.environ["RESIDUA_PROGRAMS"])


@pytest.fixture
def residua(tmp_path):
    def run(*arguments):
        device = (
            [] if arguments[0] in ("data", "export", "fetch", "models") else ["--device", "cpu"]
        )
        done = subprocess.run(
            [PROGRAMS / "residua", *map(str, arguments), *device, "--json", "-"],
            cwd=tmp_path,
            env=os.environ | {"RESIDUA_CACHE": str(tmp_path / ".cache")},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def probe(tmp_path):
    load_file = pytest.importorskip("safetensors.torch").load_file

    def run(*arguments):
        result = tmp_path / "probe.safetensors"
        subprocess.run([PROGRAMS / "residua_probe", *map(str, arguments), result], check=True)
        return load_file(result)

    return run
