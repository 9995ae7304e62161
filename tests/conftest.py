"""What the Python tests of every folder share."""

import os
import pathlib
import re
import subprocess

import pytest


@pytest.fixture(scope="session")
def no_locks(tmp_path_factory):
    """A library for LD_PRELOAD, under which flock excludes nobody."""
    library = tmp_path_factory.mktemp("no_locks") / "no_locks.so"
    source = pathlib.Path(__file__).with_name("support") / "no_locks.c"
    subprocess.run(
        [os.environ["CXX"], "-xc", "-shared", "-fPIC", source, "-o", library], check=True
    )
    return library


def pytest_collection_modifyitems(items):
    """Skips the tests that the file in RESIDUA_DEFERRED_TESTS names, as plain `.ci/run` asks."""
    if "RESIDUA_DEFERRED_TESTS" not in os.environ:
        return
    lines = pathlib.Path(os.environ["RESIDUA_DEFERRED_TESTS"]).read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    for item in items:
        if any(re.match(pattern, item.name) for pattern in patterns):
            item.add_marker(pytest.mark.skip(f"{item.name}: only .ci/run all runs it"))
