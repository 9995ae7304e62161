"""The unpacked package in RESIDUA_PACKAGE, among NVIDIA's libraries as users have or lack them."""

import os
import pathlib
import shutil
import subprocess
import sys

import pytest

PACKAGE = pathlib.Path(os.environ["RESIDUA_PACKAGE"])
CUDNN_FOLDER = pathlib.Path(os.environ["RESIDUA_CUDNN_FOLDER"])
LIBRARIES = {
    file.name.split(".")[0]: file
    for pattern in ["libcudnn*.so.9", "libcublasLt.so.??", "libnvrtc.so.??"]
    for file in CUDNN_FOLDER.glob(pattern)
}
NEEDED = {"libcudnn", "libcublasLt"} | {
    f"libcudnn_{part}"
    for part in ["graph", "heuristic", "engines_precompiled", "engines_runtime_compiled"]
}

pytestmark = pytest.mark.skipif(
    CUDNN_FOLDER.parts[:2] == ("/", "usr") and CUDNN_FOLDER.parts[2].startswith("lib"),
    reason="this cuDNN is in a folder that the loader always searches",
)


def offer(folder, names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / LIBRARIES[name].name).symlink_to(LIBRARIES[name])
    return folder


def plan(tmp_path, **variables):
    """The loader's cache is switched off, so that only what a test offers is found."""
    command = [shutil.which("ld.so"), "--inhibit-cache", PACKAGE / "bin/residua"]
    command += [
        "bench",
        "--device=cuda",
        "--plan-for=sm_90",
        "--model=resnet20",
        "--precision=auto",
    ]
    environment = {"PATH": "/nowhere", "CUDA_HOME": tmp_path} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("missing", sorted(LIBRARIES))
def test_without_each_library_it_works_or_says_why(tmp_path, missing):
    done = plan(tmp_path, LD_LIBRARY_PATH=offer(tmp_path / "some", set(LIBRARIES) - {missing}))
    assert done.returncode == (1 if missing in NEEDED else 0), done.stderr
    if missing in NEEDED:
        (line,) = done.stderr.splitlines()
        assert line.startswith("error: ")
        assert LIBRARIES[missing].name in line
        assert "pip install" in line


@pytest.mark.parametrize("variable", ["CONDA_PREFIX", "CUDNN_ROOT", "EBROOTCUDNN"])
def test_an_environments_root_is_enough(tmp_path, variable):
    offer(tmp_path / "root/lib", LIBRARIES)
    done = plan(tmp_path, **{variable: tmp_path / "root"})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("toolkit_folder", ["cu13", "cublas"])
def test_the_active_pythons_wheels_are_enough(tmp_path, toolkit_folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    assert plan(tmp_path, PATH=tmp_path / "venv/bin").returncode == 1
    wheels = next(tmp_path.glob("venv/lib/python*/site-packages")) / "nvidia"
    offer(wheels / "cudnn/lib", [name for name in LIBRARIES if "cudnn" in name])
    offer(wheels / toolkit_folder / "lib", [name for name in LIBRARIES if "cudnn" not in name])
    done = plan(tmp_path, PATH=tmp_path / "venv/bin")
    assert done.returncode == 0, done.stderr
