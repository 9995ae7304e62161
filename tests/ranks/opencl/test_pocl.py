"""The OpenCL back end on PoCL, with CLBlast."""

import json
import os
import pathlib
import signal

import pytest
from targets import TASKS, write_targets
from weights import distance, flat_weights

INTEL_CONFIGS = pathlib.Path(__file__).resolve().parents[4] / "shared/data/configs/intel"
# What scales Intel's file down.
TINY = "{batch_size: 2, num_examples: 8, image_size: 64}"


def alone(cluster, arguments):
    return cluster.start(cluster.program, *arguments.split())


def losses(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["train_loss"] for line in lines]


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_verify_passes_every_case_of_the_cpus(precision, cluster):
    verify = f"verify --precision {precision} --json result.json --device"
    on_cpu = alone(cluster, f"{verify} cpu").result()
    result = alone(cluster, f"{verify} opencl").result()
    assert (result["verdict"], result["device"]) == ("pass", "opencl")
    assert "CLBlast" in result["libraries"]
    assert [case["name"] for case in result["cases"]] == [case["name"] for case in on_cpu["cases"]]


def test_layers_too_large_for_one_turn_pass_the_audit(cluster):
    flags = "--model resnet20 --image-size 64 --batch-size 33 --steps 1 --untimed-steps 1"
    result = alone(cluster, f"bench {flags} --device opencl --json result.json").result()
    assert result["verdict"] == "pass"


def test_the_loss_follows_the_cpus(cluster):
    flags = (
        "--batch-size 16 --image-size 14 --steps-per-epoch 2 --epochs 10 --lr 0.01 --val-images 0"
    )
    for device in ["cpu", "opencl"]:
        assert alone(cluster, f"train {flags} --device {device} --out {device}").finish() == 0
    expected, actual = (losses(cluster.folder / device) for device in ["cpu", "opencl"])
    assert expected[-1] < expected[0] - 0.1
    assert actual[:2] == pytest.approx(expected[:2], rel=1e-4)
    assert actual == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("task", TASKS)
def test_another_task_is_fine_tuned_on_frozen_features_as_on_the_cpu(task, cluster):
    table = write_targets(cluster.folder / "data/train", cluster.folder / "t.csv")
    cluster.train(1, "--steps 6 --batch-size 8 --out base").result()
    flags = f"--data {table} {TASKS[task]} --weights base --freeze layer2 --augment none"
    for device in ["cpu", "opencl"]:
        job = alone(
            cluster, f"train {flags} --batch-size 16 --epochs 2 --device {device} --out {device}"
        )
        assert job.finish() == 0
        assert "computed once" in job.out.read_text()
    expected, actual = (losses(cluster.folder / device) for device in ["cpu", "opencl"])
    assert actual == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize(
    "flags",
    [
        "--steps 3 --optimizer lars --bucket-size 64K",
        # Further steps would magnify a value that rounding has moved across a ReLU's kink.
        "--steps 1 --optimizer kfac --kfac-skip layer3 --kfac-placement mem-opt",
    ],
    ids=["lars", "kfac"],
)
def test_two_ranks_give_the_weights_of_one_cpu(flags, cluster):
    flags += " --global-batch-size 16 --sync-bn"
    assert cluster.train(2, f"{flags} --out two").result()["device"] == "opencl"
    alone(cluster, f"train {cluster.small.replace('opencl', 'cpu')} {flags} --out one").result()
    assert distance(*(flat_weights(cluster.folder / name) for name in ["two", "one"])) < 1e-4


def test_gradients_travel_in_16_bits(cluster):
    for out, flags in [("whole", ""), ("half", "--compress bf16")]:
        cluster.train(2, f"--batch-size 4 --steps 2 {flags} --out {out}").result()
    assert 0 < distance(*(flat_weights(cluster.folder / name) for name in ["half", "whole"])) < 1e-2


def test_a_signal_saves_and_resuming_is_exact(cluster):
    flags = "--batch-size 4 --epochs 2 --deterministic"
    cluster.train(2, f"{flags} --out whole").result()
    job = cluster.train(2, f"{flags} --out parts")
    job.until_training()
    os.kill(job.rank(1), signal.SIGTERM)
    assert not job.result(75)["finished"]
    cluster.train(2, f"{flags} --out parts").result()
    assert (flat_weights(cluster.folder / "parts") == flat_weights(cluster.folder / "whole")).all()


def test_a_lost_rank_ends_the_job(cluster):
    job = cluster.train(2, "--batch-size 4 --epochs 1000 --out run")
    job.until(lambda: (cluster.folder / "run/metrics.jsonl").exists())
    os.kill(job.rank(1), signal.SIGKILL)
    assert job.finish(60) == 1
    assert not job.leftovers()


def intels_recipe(folder):
    """Intel's own file where it is at hand, else one of the same kind."""
    file = INTEL_CONFIGS / "hvd_configure/itex_dummy_bf16_lars.yaml"
    if not file.exists():
        (file := folder / "lars.yaml").write_text(
            "model:\n"
            "  optimizer: {name: lars, weight_decay: 0.0002}\n"
            "  learning_rate: {name: polynomial, initial_lr: 10}\n"
            "train: {epochs: 1, callbacks: {enable_checkpoint_and_export: true}}\n"
            "train_dataset: {builder: synthetic, dtype: bfloat16}\n"
            "validation_dataset: {builder: synthetic, dtype: bfloat16}\n"
        )
    return file


def test_intels_recipe_on_two_ranks_resumes_on_the_cpu(cluster):
    def classifier_trainer(device, epochs):
        command = "as classifier_trainer --mode=train_and_eval --model_type=resnet"
        command += f" --dataset=imagenet --model_dir=OUT --native device={device}"
        command += f" --native json=result.json --config_file={intels_recipe(cluster.folder)}"
        sizes = f"train_dataset: {TINY}, validation_dataset: {TINY}, train: {{epochs: {epochs}}}"
        override = f"--params_override={{{sizes}}}"
        return cluster.start("mpirun", "-np", 2, cluster.program, *command.split(), override)

    first = classifier_trainer("opencl", 1).result()
    assert [first[key] for key in ["device", "precision", "ranks"]] == ["opencl", "bf16", 2]
    trained = (cluster.folder / "OUT/metrics.jsonl").read_text()
    second = classifier_trainer("cpu", 2).result()
    assert (second["device"], first["steps"], second["steps"]) == ("cpu", 2, 4)
    assert (cluster.folder / "OUT/metrics.jsonl").read_text().startswith(trained)


def test_auto_keeps_to_our_cpu_back_end(cluster):
    cluster.variables["CUDA_VISIBLE_DEVICES"] = ""
    assert (
        alone(cluster, "train --steps 1 --no-save --json result.json").result()["device"] == "cpu"
    )


@pytest.mark.parametrize(
    ("device", "variables", "words"),
    [
        ("opencl", {"OCL_ICD_VENDORS": "./data"}, "no OpenCL driver"),
        ("xpu", {}, "there is no Intel GPU; OpenCL shows "),
        ("opencl", {"RESIDUA_OPENCL_DEVICE": "radeon"}, "RESIDUA_OPENCL_DEVICE=radeon matches no"),
        ("opencl", {"POCL_EXTRA_BUILD_FLAGS": "-Dreturn=broken"}, "could not compile products.cl"),
    ],
    ids=["driver", "intel", "name", "compiler"],
)
def test_what_is_missing_is_named(device, variables, words, cluster):
    cluster.variables |= variables
    job = alone(cluster, f"verify --device {device}")
    assert job.finish() == 1
    (error,) = job.errors()
    assert f"--device {device}: " in error
    assert words in error


def test_compiled_programs_are_kept_and_damaged_ones_replaced(cluster):
    def files_after_training():
        alone(cluster, f"train {cluster.small} --steps 1 --no-save").result()
        return {
            file: file.stat().st_mtime_ns for file in (cluster.folder / "cache/opencl").iterdir()
        }

    cluster.variables["RESIDUA_OPENCL_DEVICE"] = "portable computing"
    first = files_after_training()
    assert len(first) > 3
    assert files_after_training() == first
    damaged = next(iter(first))
    damaged.write_bytes(damaged.read_bytes()[:-100] + bytes(100 * [255]))
    spoilt = damaged.read_bytes()
    files_after_training()
    assert damaged.read_bytes() != spoilt
