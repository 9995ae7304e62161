"""PoCL as the only OpenCL driver, and stand-ins that make it pass for Intel's."""

import os
import pathlib
import subprocess

import pytest

HERE = pathlib.Path(__file__).parent


@pytest.fixture(scope="session")
def pocl_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("pocl")


@pytest.fixture
def cluster(cluster, pocl_cache):
    cluster.small = cluster.small.replace("--device cpu", "--device opencl")
    cluster.variables |= {
        "OCL_ICD_VENDORS": os.environ["RESIDUA_POCL_VENDORS"],
        "POCL_CACHE_DIR": str(pocl_cache),
        # Or it compiles a kernel anew for each size of launch.
        "POCL_WORK_GROUP_SPECIALIZATION": "0",
        # glibc then overwrites what is freed, so that a late use of it crashes.
        "MALLOC_PERTURB_": "165",
    }
    return cluster


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    prefix = os.environ["CMAKE_PREFIX_PATH"]
    command = [os.environ["CXX"], "-xc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    command += [f"-isystem{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    built = {}
    for source in (HERE / "stand_ins").iterdir():
        built[source.stem] = folder / f"{source.stem}.so"
        subprocess.run(
            [*command, source, "-lOpenCL", "-ldnnl", "-o", built[source.stem]], check=True
        )
    return built


@pytest.fixture
def as_intel(cluster, stand_ins):
    """Gives a program that runs Residua on the stand-in card."""

    def program(onednn=True):
        preloaded = [stand_ins["intel_driver"], *[stand_ins["onednn_interop"]] * onednn]
        return cluster.script(
            "on-intel", f'LD_PRELOAD={":".join(map(str, preloaded))} exec "{cluster.program}" "$@"'
        )

    cluster.small = cluster.small.replace("--device opencl", "--device xpu")
    # The stand-in needs a compute unit for each tile.
    cluster.variables["POCL_CPU_MAX_CU_COUNT"] = "2"
    return program
