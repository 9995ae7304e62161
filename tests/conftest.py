"""What the Python tests of every folder share."""

import os
import pathlib
import re
import subprocess

import pytest


def preloadable(name, tmp_path_factory):
    library = tmp_path_factory.mktemp(name) / f"{name}.so"
    source = pathlib.Path(__file__).with_name("support") / f"{name}.c"
    subprocess.run(
        [os.environ["CXX"], "-xc", "-shared", "-fPIC", source, "-o", library], check=True
    )
    return library


@pytest.fixture(scope="session")
def no_locks(tmp_path_factory):
    """A library for LD_PRELOAD, under which flock excludes nobody."""
    return preloadable("no_locks", tmp_path_factory)


@pytest.fixture(scope="session")
def pause_at_step(tmp_path_factory):
    """A library for LD_PRELOAD, which stops the process at a chosen use of the cache."""
    return preloadable("pause_at_step", tmp_path_factory)


def pytest_collection_modifyitems(items):
    """Skips the tests that the file in RESIDUA_DEFERRED_TESTS names, as plain `.ci/run` asks."""
    if "RESIDUA_DEFERRED_TESTS" not in os.environ:
        return
    lines = pathlib.Path(os.environ["RESIDUA_DEFERRED_TESTS"]).read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    for item in items:
        if any(re.match(pattern, item.name) for pattern in patterns):
            item.add_marker(pytest.mark.skip(f"{item.name}: only .ci/run all runs it"))
