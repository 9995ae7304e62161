"""Installs Residua as a site would, for the tools that a site uses with it."""

import os
import pathlib
import subprocess

import pytest


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build = pathlib.Path(os.environ["RESIDUA_PROGRAMS"]).parent
    subprocess.run(
        ["cmake", "--install", build, "--prefix", folder / "first"], check=True, capture_output=True
    )
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a script with the installation on PATH, and returns both of its streams."""

    def run(script, code=0, program="bash"):
        path = f"{prefix}/bin:{os.environ['PATH']}"
        variables = os.environ | {
            "PATH": path,
            "PREFIX": str(prefix),
            "HOME": str(tmp_path),
            "CUDA_VISIBLE_DEVICES": "",
        }
        done = subprocess.run(
            [program, "-c", script],
            cwd=tmp_path,
            env=variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == code, done.stdout
        return done.stdout

    return run
