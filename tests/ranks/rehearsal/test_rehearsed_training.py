"""Training through the real CUDA module, on the rehearsal."""

import subprocess

import numpy as np
import pytest
from targets import TASKS, write_targets

# The largest difference from the CPU's fp32 loss, at any step.
ALLOWED = {"fp32": 1e-3, "tf32": 1e-2, "bf16": 4e-2, "fp16": 1e-2}


@pytest.fixture(scope="session")
def cpu_losses(rehearsal):
    losses = {ranks: rehearsal.train("--device cpu", ranks).losses() for ranks in [1, 2]}
    assert all(curve[-1] < curve[0] - 0.4 for curve in losses.values())
    return losses


@pytest.mark.parametrize("decoder", ["cpu", "gpu"])
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_the_loss_follows_the_cpus(rehearsal, cpu_losses, precision, ranks, decoder):
    run = rehearsal.train(f"--precision {precision} --decode {decoder}", ranks)
    np.testing.assert_allclose(run.losses(), cpu_losses[ranks], rtol=0, atol=ALLOWED[precision])
    assert run.result()["skipped_steps"] == 0
    assert run.warnings() == []
    for trace in run.traces():
        assert any(" decoder " in line for line in trace) == (decoder == "gpu")


@pytest.mark.parametrize(("chip", "precision"), [(80, "tf32"), (80, "fp16"), (75, "fp16")])
def test_so_it_does_on_other_chips(rehearsal, cpu_losses, chip, precision):
    cache = {"RESIDUA_CACHE": rehearsal.root / f"cache-{chip}"}
    run = rehearsal.train(f"--precision {precision} --decode gpu", variables=cache, chip=chip)
    np.testing.assert_allclose(run.losses(), cpu_losses[1], rtol=0, atol=ALLOWED[precision])


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        ("--optimizer kfac --epochs 3", 1),
        ("--optimizer lars --sync-bn --accumulate 2 --compress bf16 --ema 0.9 --epochs 3", 2),
    ],
)
def test_so_it_does_with_other_recipes(rehearsal, flags, ranks):
    expected = rehearsal.train(f"{flags} --device cpu", ranks).losses()
    run = rehearsal.train(f"{flags} --precision fp32", ranks)
    np.testing.assert_allclose(run.losses(), expected, rtol=0, atol=ALLOWED["fp32"])


@pytest.mark.parametrize(
    ("task", "precision", "frozen"),
    [
        ("multilabel", "fp16", "--freeze layer2"),
        ("regression", "fp32", ""),
        ("regression", "bf16", "--freeze body"),
    ],
)
def test_so_it_does_in_fine_tuning_for_another_task(rehearsal, task, precision, frozen):
    table = write_targets(rehearsal.photos / "train", rehearsal.root / "targets.csv")
    base = rehearsal.train("--device cpu").folder / "run"
    flags = f"--data {table} {TASKS[task]} --weights {base} {frozen} --augment none --ram-cache 1G"
    flags += " --epochs 8 --lr 1e-3 --loss-scale 128"
    expected = rehearsal.train(f"{flags} --device cpu").losses()
    run = rehearsal.train(f"{flags} --precision {precision}")
    assert ("computed once" in run.out) == bool(frozen)
    np.testing.assert_allclose(run.losses(), expected, rtol=0, atol=2 * ALLOWED[precision])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_embeddings_and_saliency_are_the_cpus(rehearsal, precision):
    weights = rehearsal.train("--device cpu").folder / "run"
    command = (
        f"predict --weights {weights} --embeddings e.npy --saliency maps {rehearsal.photos}/val"
    )
    runs = [
        rehearsal.run(f"{command} --device {on}") for on in ["cpu", f"cuda --precision {precision}"]
    ]
    assert len(runs[1].result()["predictions"]) == len(list(runs[1].folder.glob("maps/*.png")))
    expected, actual = (np.load(run.folder / "e.npy") for run in runs)
    assert np.linalg.norm(actual - expected) < ALLOWED[precision] * np.linalg.norm(expected)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16", "fp16"])
def test_verify_passes(rehearsal, precision):
    result = rehearsal.run(f"verify --device cuda --precision {precision}").result()
    assert result["verdict"] == "pass"


def test_train_takes_the_fastest_precision_and_says_so(rehearsal):
    for flags, heading in [
        ("", "fp16 (auto);"),
        ("--deterministic", "bf16 (auto);"),
        ("--allow-tf32", "tf32;"),
        ("--precision fp32", "fp32;"),
    ]:
        run = rehearsal.train(f"--epochs 1 {flags}")
        assert heading in run.out
        assert run.result()["precision"] == heading[:4]


def test_bench_keeps_its_workload_and_points_to_the_peak(rehearsal):
    flags = "bench --device cuda --model resnet20 --image-size 16 --batch-size 8 --steps 1"
    plain = rehearsal.run(flags)
    assert (plain.result()["precision"], plain.result()["verdict"]) == ("fp32", "pass")
    assert "bench --config peak" in plain.out
    peak = rehearsal.run(f"{flags} --config peak --profile")
    assert (peak.result()["precision"], peak.result()["verdict"]) == ("fp16", "pass")
    assert "bench --config peak" not in peak.out
    operations = " ".join(row["operation"] for row in peak.result()["profile"])
    for fused in [
        "+ conv_forward",
        "+ channel_moments",
        "+ conv_weight_gradient",
        "+ gate_gradient",
    ]:
        assert fused in operations


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_plan_for_counts_the_kernels_that_are_captured(rehearsal, precision):
    flags = "bench --device cuda --model resnet20 --image-size 16 --batch-size 8"
    flags += f" --precision {precision}"
    planned = rehearsal.run(f"{flags} --plan-for sm_90").result()["launches"]
    assert f"graph {planned}" in rehearsal.run(f"{flags} --steps 1").traces()[0]


@pytest.mark.parametrize(
    ("flags", "ranks", "order"),
    [
        ("", 1, "s" + "Sw" * 7),
        ("--train-accuracy --loss-with-decay", 1, "s" + "Sw" * 7),
        ("--accumulate 2 --steps-per-epoch 4", 1, "s" + "Sw" * 7),
        # The first step of every eight is waited for, to read its time of communication.
        ("", 2, "sws" + "Sw" * 6),
    ],
)
def test_the_host_waits_once_a_batch_with_the_next_one_queued(rehearsal, flags, ranks, order):
    """In `order`, w is a wait, s a launch, and S a launch behind one that has yet to run."""
    run = rehearsal.train(f"--steps-per-epoch 8 --epochs 1 --val-images 0 {flags}", ranks)
    assert run.result()["finished"]
    letters = {"graph": "s", "ahead": "a", "wait": "w"}
    for trace in run.traces():
        events = "".join(letters.get(line.split()[0], "") for line in trace).replace("as", "S")
        assert events.rstrip("w").endswith(order.rstrip("w"))


def test_a_resumed_run_ends_as_an_unbroken_one(rehearsal):
    """The audit before each start must leave no trace, even where it lowers the loss scale."""
    flags = "--precision fp16 --loss-scale 4194304 --optimizer adam"
    flags += " --schedule constant --warmup-epochs 0"
    whole = rehearsal.train(f"{flags} --epochs 12")
    assert 0 < whole.result()["skipped_steps"] < 12
    first = rehearsal.train(f"{flags} --epochs 3")
    resumed = rehearsal.train(f"{flags} --epochs 12 --extend --out {first.folder}/run")
    assert resumed.result()["skipped_steps"] == whole.result()["skipped_steps"]
    assert first.weights() == whole.weights()


def test_a_resumed_run_keeps_its_precision_unless_given_another(rehearsal):
    first = rehearsal.train("--precision fp32 --epochs 1 --warmup-epochs 0")
    for epochs, (flags, precision) in enumerate(
        [("", "fp32"), ("--precision bf16", "bf16"), ("--precision auto", "bf16")], start=2
    ):
        longer = f"--epochs {epochs} --warmup-epochs 0 --extend --out {first.folder}/run"
        run = rehearsal.train(f"{flags} {longer}")
        assert run.result()["precision"] == precision
        assert f" {precision};" in run.out


def test_without_any_one_event_wait_the_run_goes_wrong(rehearsal):
    flags = "--precision fp32 --deterministic --decode gpu --bucket-size 64K"
    # Only within an epoch is a batch uploaded while the step before it still runs.
    flags += " --epochs 1 --steps-per-epoch 4"
    sound = rehearsal.train(flags, 2)
    sound.result()
    assert rehearsal.train(flags, 2).weights() == sound.weights()
    sites = {int(line[5:]) for line in sound.traces()[0] if line.startswith("site ")}
    functions = []
    for site in sites:
        command = ["addr2line", "-fCe", rehearsal.module, hex(site)]
        functions.append(subprocess.check_output(command, text=True).splitlines()[0])
        broken = rehearsal.train(flags, 2, drop_wait=site)
        assert broken.code != 0 or broken.weights() != sound.weights(), functions[-1]
    for name in ["Uploader::upload", "SideStream::fork", "SideStream::rejoin"]:
        assert any(name in function for function in functions)
