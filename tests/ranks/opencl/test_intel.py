"""What only an Intel GPU would run: against stand-ins, Intel's compiler and Debian's oneDNN."""

import os
import pathlib
import subprocess

import pytest
from weights import distance, flat_weights

SOURCE = pathlib.Path(__file__).resolve().parents[3] / "src"


def compile_for_gpu_max(program):
    options = program.read_text().splitlines()[0].removeprefix("// ")
    command = ["ocloc", "compile", "-device", "pvc", "-file", program, "-options", options]
    done = subprocess.run(command, cwd=program.parent, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_verify_through_onednn_and_intels_compiler(precision, cluster, as_intel):
    (programs := cluster.folder / "programs").mkdir()
    cluster.variables["STAND_IN_PROGRAMS"] = str(programs)
    flags = f"--device xpu --precision {precision} --json result.json"
    result = cluster.start(as_intel(), "verify", *flags.split()).result()
    assert (result["verdict"], result["device"]) == ("pass", "xpu")
    assert "oneDNN" in result["libraries"]
    sources = list(programs.iterdir())
    assert len(sources) > 5
    for source in sources:
        compile_for_gpu_max(source)


def test_onednn_does_the_convolutions(cluster, as_intel):
    flags = "--model resnet20 --batch-size 4 --steps 1 --profile --device xpu --json result.json"
    result = cluster.start(as_intel(), "bench", *flags.split()).result()
    assert result["verdict"] == "pass"
    convolutions = [entry for entry in result["profile"] if entry["flops"] > 0]
    assert {entry["implementation"].split()[0] for entry in convolutions} == {"oneDNN"}


def test_without_onednns_gpu_engine_it_warns_and_takes_clblast(cluster, as_intel):
    job = cluster.start(as_intel(onednn=False), "verify", "--device=xpu", "--json=result.json")
    result = job.result()
    assert (result["verdict"], "CLBlast" in result["libraries"]) == ("pass", True)
    assert "Stand-in GPU Max has to use CLBlast" in job.err.read_text()
    assert "has no GPU engine" in job.err.read_text()


def test_train_takes_bf16_only_where_onednn_gains_by_it(cluster, as_intel):
    flags = f"train {cluster.small} --batch-size 4 --steps 1 --no-save".split()
    for onednn, precision in [(True, "bf16"), (False, "fp32")]:
        assert cluster.start(as_intel(onednn=onednn), *flags).result()["precision"] == precision


def test_each_rank_takes_a_tile(cluster, as_intel):
    flags = f"train {cluster.small} --global-batch-size 12 --steps 3 --sync-bn --precision fp32"
    result = cluster.launch("-np 2", f"{as_intel()} {flags} --out tiles").result()
    tiles = [f"86800000-0000-0000-0000-00000000000{number}" for number in [1, 2]]
    assert [rank["device_uuid"] for rank in result["placement"]] == tiles
    cluster.launch("-np 1", f"{flags.replace('xpu', 'cpu')} --out cpu").result()
    assert distance(*(flat_weights(cluster.folder / name) for name in ["tiles", "cpu"])) < 1e-4

    job = cluster.launch("-np 3", f"{as_intel()} {flags}")
    assert job.finish() == 2
    assert "would share one GPU" in job.errors()[0]


def test_a_tile_outlives_the_queues_that_the_driver_still_holds(cluster, as_intel):
    flags = "--model resnet20 --image-size 8 --batch-size 2 --steps 1 --untimed-steps 1 --repeat 3"
    job = cluster.start(as_intel(), "bench", *flags.split(), "--device=xpu", "--json=result.json")
    assert [run["verdict"] for run in job.result()["runs"]] == ["pass"] * 3


def test_diagnose_judges_each_tile(cluster, as_intel):
    flags = "--model resnet20 --image-size 12 --batch-size 4 --rounds 5 --tolerance 90%"
    flags += " --test-memory 1M"
    job = cluster.launch("-np 2", f"{as_intel()} diagnose --device xpu {flags} --json result.json")
    devices = [device["evidence"] for device in job.result()["devices"]]
    assert [device["device"] for device in devices] == ["xpu", "xpu"]
    assert devices[0]["checksum"] == devices[1]["checksum"]


def test_the_interop_links_against_a_onednn_that_has_it(tmp_path):
    def symbols(file, which):
        listing = subprocess.check_output(["nm", "--dynamic", which, file], text=True)
        return {word for word in listing.split() if word.startswith("dnnl_")}

    debian = pathlib.Path(os.environ["RESIDUA_DEBIAN_ONEDNN"])
    (library,) = debian.glob("lib/*/libdnnl.so")
    (tmp_path / "oneapi").symlink_to(debian / "include/oneapi")
    command = [os.environ["CXX"], "-std=c++20", "-shared", "-fPIC", "-Wall", "-Werror"]
    command += ["-DCL_TARGET_OPENCL_VERSION=120", f"-I{SOURCE}", f"-I{SOURCE}/../include"]
    command += [f"-isystem{tmp_path}", f"-idirafter{os.environ['CMAKE_PREFIX_PATH']}/include"]
    command += [SOURCE / "backend/onednn.cpp", SOURCE / "backend/opencl/onednn_gpu.cpp"]
    subprocess.run([*command, library, "-o", tmp_path / "interop.so"], check=True)
    needed = symbols(tmp_path / "interop.so", "--undefined-only")
    assert {"dnnl_ocl_interop_engine_create", "dnnl_convolution_forward_desc_init"} <= needed
    assert needed <= symbols(library, "--defined-only")
