"""The wheel in RESIDUA_WHEEL, and the checkout as a git URL, as a new user installs them."""

import os
import pathlib
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

CHECKOUT = pathlib.Path(__file__).parents[2]
WHEEL = pathlib.Path(os.environ["RESIDUA_WHEEL"])
COMPILERS = r"(.*-)?(cc|c\+\+|gcc|g\+\+|clang.*|nvcc|cpp|as|ld.*|make|cmake|ninja)(-\d+)?"


def run(command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def fresh_environment(*hidden):
    """Returns the variables of a shell that has a new environment active, and no compiler."""
    subprocess.run([sys.executable, "-m", "venv", "fresh"], check=True)
    tools = pathlib.Path("tools").absolute()
    tools.mkdir()
    conda = [shutil.which(name) for name in ["micromamba", "mamba", "conda"]]
    for file in [*map(pathlib.Path, filter(None, conda)), *pathlib.Path("/usr/bin").iterdir()]:
        if not re.fullmatch("|".join([COMPILERS, *hidden]), file.name):
            (tools / file.name).unlink(missing_ok=True)
            (tools / file.name).symlink_to(file)
    names = r"HOME|PIP_.*|SSL_.*|.*_CA_BUNDLE|.*_(proxy|PROXY)|CONDARC|CONDA_SSL.*|MAMBA_ROOT.*"
    kept = {name: value for name, value in os.environ.items() if re.fullmatch(names, name)}
    return kept | {"PATH": f"{tools.with_name('fresh')}/bin:{tools}"}


def assert_installs_and_trains(source, variables):
    done = run(["pip", "install", source], env=variables)
    assert done.returncode == 0, done.stdout + done.stderr
    installed = run(["pip", "freeze"], env=variables).stdout.splitlines()
    assert sorted(re.split("[= ]", line)[0] for line in installed) == ["numpy", "residua"]
    for command in [
        ["residua", "train", "--steps", "2", "--batch-size", "8", "--out", "program"],
        ["python", "-c", "import residua; residua.train(steps=2, batch_size=8, out='module')"],
    ]:
        done = run(command, env=variables)
        assert done.returncode == 0, done.stderr
    files = [pathlib.Path(name, "model.safetensors").read_bytes() for name in ["program", "module"]]
    assert files[0] == files[1]


def test_auditwheel_agrees_with_the_tag():
    shown = run(["auditwheel", "show", WHEEL]).stdout
    tag = re.search(r'platform tag:\s+"(manylinux_2_(\d+)_\w+)"', shown)
    assert tag[1] in WHEEL.name
    assert int(tag[2]) <= 28
    assert "manylinux_2_28" in WHEEL.name
    assert WHEEL.stat().st_size < 100_000_000
    names = {os.path.basename(name) for name in zipfile.ZipFile(WHEEL).namelist()}
    assert {f"libresidua-{name}.so" for name in ["openmpi", "mpich", "opencl"]} <= names


def test_it_trains_without_a_compiler_and_finds_nvidias_wheels():
    assert_installs_and_trains(WHEEL, fresh_environment())
    site = next(pathlib.Path("fresh").absolute().glob("lib/python*/site-packages"))
    for file in site.glob("residua/lib/**/*.so*"):
        assert str(CHECKOUT) not in run(["readelf", "--dynamic", file]).stdout.replace(
            str(site), ""
        )

    cudnn = pathlib.Path(os.environ["RESIDUA_CUDNN_LIBRARY"]).parent
    if cudnn.parts[1] == "usr" and cudnn.parts[2].startswith("lib"):
        pytest.skip("this cuDNN is in a folder that the loader always searches")
    # No environment is active, and the loader's cache is off, so only the wheels can be found.
    plan = [shutil.which("ld.so"), "--inhibit-cache", site / "residua/bin/residua", "bench"]
    plan += ["--device=cuda", "--plan-for=sm_90", "--model=resnet20", "--precision=auto"]
    variables = {"CUDA_HOME": "/nowhere", "PATH": ""}
    assert "pip install nvidia-cudnn" in run(plan, env=variables).stderr
    for folder, pattern in [("cudnn", "libcudnn*.so.9"), ("cublas", "libcublasLt.so.??")]:
        (site / "nvidia" / folder / "lib").mkdir(parents=True)
        for file in cudnn.glob(pattern):
            (site / "nvidia" / folder / "lib" / file.name).symlink_to(file)
    done = run(plan, env=variables)
    assert done.returncode == 0, done.stderr
    # They also win over a cuDNN that the loader would find.
    done = run(plan, env=variables | {"LD_LIBRARY_PATH": str(cudnn), "LD_DEBUG": "files"})
    assert f"calling init: {site}/nvidia/cudnn/lib/libcudnn.so.9" in done.stderr


def test_pip_builds_a_git_url():
    assert_installs_and_trains(f"git+file://{CHECKOUT}", fresh_environment())


def test_pip_says_what_a_git_url_lacks():
    variables = fresh_environment("micromamba|mamba|conda|apt-get")
    done = run(["pip", "install", f"git+file://{CHECKOUT}"], env=variables)
    assert done.returncode != 0
    assert "found neither conda nor apt" in done.stderr
    assert "micro.mamba.pm" in done.stderr
