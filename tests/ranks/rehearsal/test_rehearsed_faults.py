"""Each fault that the rehearsal can inject ends in a clear message, or in the fallback."""

import pathlib
import time

import numpy as np
import pytest


def cold(rehearsal, name):
    return {"RESIDUA_CACHE": rehearsal.root / f"cold-{name}"}


def cached_choices(variables):
    return sum(file.is_file() for file in variables["RESIDUA_CACHE"].rglob("*"))


def test_a_step_that_cannot_be_captured_runs_uncaptured(rehearsal):
    captured = rehearsal.train("--precision bf16")
    refused = rehearsal.train("--precision bf16", refuse_capture=1)
    assert refused.weights() == captured.weights()
    (warning,) = refused.warnings()
    assert "runs without a CUDA graph" in warning


def test_if_one_rank_cannot_capture_none_does(rehearsal):
    wrapper = rehearsal.root / "one-rank-refuses"
    wrapper.write_text(
        "#!/usr/bin/env bash\n"
        "[[ ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} == 0 ]] || export REHEARSAL_REFUSE_CAPTURE=1\n"
        f'exec "{rehearsal.program}" "$@"\n'
    )
    wrapper.chmod(0o755)
    captured = rehearsal.train("--deterministic", 2)
    refused = rehearsal.train("--deterministic", 2, program=wrapper)
    assert refused.weights() == captured.weights(), refused.err
    (warning,) = refused.warnings()
    assert "runs without a CUDA graph" in warning


def test_a_fusion_whose_trial_throws_is_declined_and_not_for_good(rehearsal):
    cache = cold(rehearsal, "fusions")
    flags = "bench --device cuda --model resnet20 --image-size 8 --batch-size 4 --steps 1"
    flags += " --config peak --profile"
    for controls, fuses in [
        ({"fail_fusions": 1}, False),
        ({"refuse_capture": 1}, False),
        ({}, True),
    ]:
        result = rehearsal.run(flags, variables=cache, **controls).result()
        assert result["verdict"] == "pass"
        of_cudnn = [row for row in result["profile"] if "cuDNN" in row["implementation"]]
        assert any(" + " in row["operation"] for row in of_cudnn) == fuses


def test_running_out_of_memory_anywhere_is_survived_or_explained(rehearsal):
    flags = "--precision fp16 --epochs 1 --image-size 8"
    cache = cold(rehearsal, "memory")
    sound = rehearsal.train(flags, variables=cache)
    count = sum(line.startswith("allocate ") for line in sound.traces()[0])
    endings = set()
    for failing in [1, 2, 3, 6, count // 3, 2 * count // 3, count - 5, count]:
        fresh = cold(rehearsal, f"memory-{failing}")
        run = rehearsal.train(flags, variables=fresh, fail_allocation=failing)
        endings.add(run.code)
        if run.code != 0:
            assert "out of memory. Lower --batch-size" in run.error()
            continue
        np.testing.assert_allclose(run.losses(), sound.losses(), atol=1e-2)
        assert "The next run tries it again" in run.warnings()[0]
        assert cached_choices(fresh) < cached_choices(cache)
    assert endings == {0, 1}


def test_the_code_of_tried_plans_does_not_crowd_out_a_batch_that_fitted(rehearsal):
    flags = "bench --device cuda --model resnet20 --image-size 8 --batch-size 4 --steps 1"
    # Of 1,100 MiB, staging takes 256, the reserve 512, and the step with its margins about 260.
    run = rehearsal.run(flags, variables=cold(rehearsal, "code"), memory_mib=1100, code_mib=1)
    assert run.result()["verdict"] == "pass"
    assert run.warnings() == []


def test_a_batch_that_does_not_fit_is_refused_at_once(rehearsal):
    run = rehearsal.run("bench --device cuda --batch-size 256", memory_mib=8000)
    assert "The largest batch that fits is" in run.error(2)


@pytest.mark.parametrize("collective", [1, 9])
def test_nccls_own_reason_for_a_fault_is_given_at_once(rehearsal, collective):
    began = time.monotonic()
    run = rehearsal.train("--deterministic --stall-timeout 300", 2, nccl_fault=collective)
    assert "network error (the rehearsal cut the link)" in run.error()
    assert time.monotonic() - began < 100


def test_the_remedy_for_nccl_under_slurms_gpus_per_task(rehearsal):
    run = rehearsal.train("--deterministic", 2, {"SLURM_GPUS_PER_TASK": 1}, nccl_fault=1)
    assert "--gpus-per-node in place of --gpus-per-task" in run.error()


def test_a_wrong_engine_is_refused_although_all_its_plans_agree(rehearsal):
    run = rehearsal.train("--precision fp32", variables=cold(rehearsal, "wrong"), wrong_gradients=1)
    assert "no working plan for data_gradient" in run.error()


@pytest.mark.parametrize("flags", ["--deterministic", "--precision fp16"])
def test_train_audits_the_plans_that_it_has_not_tried_itself(rehearsal, flags):
    rehearsal.train(f"{flags} --epochs 1").result()
    run = rehearsal.train(flags, wrong_gradients=1)
    assert "conv_data_gradient" in run.error()
    assert "Nothing was trained" in run.error()
    assert not list(run.folder.rglob("*.safetensors"))


def test_a_decoder_that_does_not_keep_up_is_named(rehearsal):
    flags = "--decode gpu --image-size 8 --epochs 1 --steps-per-epoch 24"
    run = rehearsal.train(flags, slow_decoder=1)
    assert run.result()["input_wait_share"] > 0.1
    (warning,) = run.warnings()
    assert "--decode gpu does not keep up" in warning


@pytest.mark.parametrize(
    ("controls", "words"),
    [
        ({"driver": 0}, "there is no NVIDIA driver"),
        ({"driver": 11080}, "driver is for CUDA 11.8, which is too old"),
    ],
)
def test_an_unfit_driver_is_named(rehearsal, controls, words):
    assert words in rehearsal.train(**controls).error()


@pytest.mark.parametrize(
    ("library", "flags", "ranks"),
    [
        ("nccl", "", 2),
        ("nvjpeg", "--decode gpu", 1),
        ("cublas", "--optimizer kfac", 1),
        ("cusolver", "--optimizer kfac", 1),
    ],
)
def test_an_optional_library_is_found_in_a_wheel_or_named(
    rehearsal, tmp_path, library, flags, ranks
):
    """The loader's cache is switched off, since this machine may have the real library in it."""
    for folder in ["cudnn", f"site/nvidia/{library}/lib"]:
        (tmp_path / folder).mkdir(parents=True)
    for pattern in ["libcudnn*.so.9*", "libcublasLt.so.*"]:
        for file in pathlib.Path(rehearsal.cudnn_folder).glob(pattern):
            (tmp_path / "cudnn" / file.name).symlink_to(file)
    for other in rehearsal.stand_ins.iterdir():
        if not other.name.startswith(f"lib{library}"):
            (tmp_path / "cudnn" / other.name).symlink_to(other)
    wrapper = tmp_path / "without-the-cache"
    wrapper.write_text(f'#!/bin/sh\nexec ld.so --inhibit-cache "{rehearsal.program}" "$@"\n')
    wrapper.chmod(0o755)
    variables = {
        "LD_LIBRARY_PATH": tmp_path / "cudnn",
        "CUDA_HOME": tmp_path,
        "CONDA_PREFIX": "",
        "PYTHONPATH": tmp_path / "site",
    }
    flags += " --epochs 1 --deterministic"
    error = rehearsal.train(flags, ranks, variables, program=wrapper).error()
    assert f"pip install nvidia-{library}" in error
    stand_in = next(rehearsal.stand_ins.glob(f"lib{library}*"))
    (tmp_path / f"site/nvidia/{library}/lib" / stand_in.name).symlink_to(stand_in)
    assert rehearsal.train(flags, ranks, variables, program=wrapper).result()["finished"]
