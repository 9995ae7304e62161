"""Skips the tests that the file in RESIDUA_DEFERRED_TESTS names, as plain `.ci/run` asks."""

import os
import pathlib
import re

import pytest


def pytest_collection_modifyitems(items):
    if "RESIDUA_DEFERRED_TESTS" not in os.environ:
        return
    lines = pathlib.Path(os.environ["RESIDUA_DEFERRED_TESTS"]).read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    for item in items:
        if any(re.match(pattern, item.name) for pattern in patterns):
            item.add_marker(pytest.mark.skip(f"{item.name}: only .ci/run all runs it"))
