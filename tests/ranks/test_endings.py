"""Every ending that leaves time to save does save, and exit code 75 says so."""

import contextlib
import json
import os
import pathlib
import re
import shlex
import shutil
import signal

import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

ROOT = pathlib.Path(__file__).resolve().parents[2]
COMMON = "--deterministic --ram-cache 0 --max-bad-images 40"
FLAGS = {
    "quick": f"{COMMON} --global-batch-size 8 --epochs 20",
    # A step takes seconds, which is longer than a launcher waits before it kills its ranks.
    "slow": f"{COMMON} --global-batch-size 16 --epochs 2 --model resnet18 --image-size 448",
}
UNBROKEN = {}


def unbroken_weights(cluster, ranks, flags):
    if (ranks, flags) not in UNBROKEN:
        cluster.train(ranks, f"{flags} --out whole").result()
        UNBROKEN[ranks, flags] = (cluster.folder / "whole/model.safetensors").read_bytes()
    return UNBROKEN[ranks, flags]


def command_for(cluster, ranks, flags):
    launch = [] if ranks == 1 else ["launch", "-np", str(ranks)]
    return [str(cluster.program), *launch, "train", *f"{cluster.small} {flags} --out run".split()]


def signal_all(job, number):
    for pid, _ in list(job.processes()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def expect_exact_resumption(cluster, ranks, flags):
    result = cluster.start(*command_for(cluster, ranks, flags)).result()
    assert "resuming" in cluster.jobs[-1].out.read_text()
    steps = [
        event.step
        for file in (cluster.folder / "run/tensorboard").iterdir()
        for event in EventFileLoader(str(file)).Load()
        if any(value.tag == "train/loss" for value in event.summary.value)
    ]
    assert sorted(steps) == list(range(1, result["steps"] + 1))
    lines = (cluster.folder / "run/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["epoch"] for line in lines] == list(range(1, result["epochs"] + 1))
    weights = (cluster.folder / "run/model.safetensors").read_bytes()
    assert weights == unbroken_weights(cluster, ranks, flags)


pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
every_size = pytest.mark.parametrize(
    ("pace", "ranks"), [(pace, ranks) for pace in FLAGS for ranks in [1, 2]]
)


@pytest.mark.parametrize("name", ["TERM", "HUP", "XCPU"])
@every_size
def test_a_signal_to_every_process(pace, ranks, name, cluster):
    job = cluster.start(*command_for(cluster, ranks, FLAGS[pace]))
    job.until_training()
    signal_all(job, getattr(signal, f"SIG{name}"))
    assert not job.result(75)["finished"]
    assert job.err.read_text().count("If killed before that, the run resumes from step") == 1
    assert "residua-run-status" not in job.err.read_text()
    expect_exact_resumption(cluster, ranks, FLAGS[pace])


@every_size
def test_a_closed_pipe(pace, ranks, cluster):
    command = shlex.join(command_for(cluster, ranks, FLAGS[pace]))
    job = cluster.start("bash", "-o", "pipefail", "-c", f"{command} 2>&1 | head -n 1")
    assert not job.result(75)["finished"]
    expect_exact_resumption(cluster, ranks, FLAGS[pace])


@pytest.mark.parametrize(
    ("gone", "more"),
    [("data", ""), ("data/train/b", "--accumulate 4"), ("data/val", "")],
    ids=["all", "class", "validation"],
)
@every_size
def test_data_that_vanishes(pace, ranks, gone, more, cluster):
    flags = f"{FLAGS[pace]} {more}"
    job = cluster.start(*command_for(cluster, ranks, flags))
    job.until((cluster.folder / "run/model.safetensors").exists)
    (cluster.folder / gone).rename(cluster.folder / "elsewhere")
    assert job.finish() == 3, job.err.read_text()
    assert re.search("the data has gone.*saved at step", job.errors()[0])
    (cluster.folder / "elsewhere").rename(cluster.folder / gone)
    expect_exact_resumption(cluster, ranks, flags)


def write_list(cluster, more=""):
    """Lists 192 images, of which the fingerprint samples every third."""
    images = sorted((cluster.folder / "data/train").glob("*/*")) * 4
    (cluster.folder / "flat").mkdir()
    for number, image in enumerate(images):
        shutil.copy(image, cluster.folder / f"flat/{number}.png")
    rows = [f"flat/{number}.png,{image.parent.name}\n" for number, image in enumerate(images)]
    (cluster.folder / "list.csv").write_text("".join(rows) + more)
    return f"{FLAGS['quick']} --data list.csv --epochs 4 --max-bad-images 5"


def test_scattered_files_that_vanish(cluster):
    flags = write_list(cluster)
    job = cluster.start(*command_for(cluster, 1, flags))
    job.until((cluster.folder / "run/model.safetensors").exists)
    job.process.send_signal(signal.SIGSTOP)
    files = [cluster.folder / f"flat/{number}.png" for number in range(1, 30, 3)]
    for file in files:
        file.rename(file.with_suffix(".gone"))
    job.process.send_signal(signal.SIGCONT)
    assert job.finish() == 3, job.err.read_text()
    for file in files:
        file.with_suffix(".gone").rename(file)
    expect_exact_resumption(cluster, 1, flags)


def test_a_file_that_was_never_there_has_not_vanished(cluster):
    job = cluster.start(*command_for(cluster, 1, write_list(cluster, "nowhere/x.png,a\n")))
    job.until_training()
    (cluster.folder / "notes").touch()
    assert job.result()["skipped_images"] == 1


def test_images_that_were_mended_no_longer_count(cluster):
    flags = write_list(cluster)
    files = [cluster.folder / f"flat/{number}.png" for number in range(6)]
    for file in files:
        file.rename(file.with_suffix(".good"))
        file.write_text("damaged")
    job = cluster.train(2, f"{flags} --out run")
    assert job.finish() == 3
    assert "6 of 192 images could not be read" in job.errors()[0]
    for file in files:
        file.with_suffix(".good").replace(file)
    assert cluster.train(2, f"{flags} --out run").result()["skipped_images"] == 6


def test_data_that_vanishes_behind_links_on_one_rank(cluster):
    flags = f"{FLAGS['quick']} --accumulate 2 --sync-bn"
    shutil.copytree(cluster.folder / "data", cluster.folder / "mount")
    shutil.copytree(cluster.folder / "mount", cluster.folder / "links", copy_function=os.symlink)
    wrapper = cluster.before_rank(1, 'set -- "$@" --data links')
    job = cluster.launch("-np 2", f"{wrapper} train {cluster.small} {flags} --out run")
    job.until((cluster.folder / "run/model.safetensors").exists)
    (cluster.folder / "mount").rename(cluster.folder / "unmounted")
    assert job.finish() == 3, job.err.read_text()
    assert re.search("rank 1 on .*the data has gone.*saved at step", job.errors()[0])
    expect_exact_resumption(cluster, 2, flags)


@every_size
def test_a_signal_during_validation(pace, ranks, cluster):
    images = {"quick": 6000, "slow": 64}[pace]
    flags = f"{FLAGS[pace]} --epochs 2 --val-repeat --val-images {images}"
    job = cluster.start(*command_for(cluster, ranks, flags))
    job.until((cluster.folder / "run/model.safetensors").exists)
    os.kill(job.process.pid if ranks == 1 else job.rank(1), signal.SIGTERM)
    result = job.result(75)
    assert (result["epochs"], result["val_top1"]) == (0, None)
    expect_exact_resumption(cluster, ranks, flags)


def test_under_nohup_a_hang_up_changes_nothing(cluster):
    job = cluster.start("nohup", *command_for(cluster, 1, FLAGS["quick"]))
    job.until_training()
    signal_all(job, signal.SIGHUP)
    assert job.result()["finished"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_that_die_unsaved_give_no_75(ranks, cluster):
    job = cluster.train(ranks, "--epochs 100000 --batch-size 8 --out run")
    job.until((cluster.folder / "run/best.safetensors").exists)
    command = os.fsencode(cluster.program) + b"\0train"
    pids = [
        pid
        for pid, _ in job.processes()
        if pathlib.Path(f"/proc/{pid}/cmdline").read_bytes().startswith(command)
    ]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    job.process.terminate()
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert job.finish() == 1
    assert f"resumes from step {6 // ranks}." in job.errors()[-1]


def test_intels_script_is_passed_over_and_open_mpis_daemons_are_shielded(cluster):
    cluster.variables |= {"SLURM_JOBID": "7", "SLURM_JOB_NUM_NODES": "2"}
    hydra = cluster.script("mpiexec.hydra", "")
    for version, words in [
        ("Intel(R) MPI Library", f"I_MPI_HYDRA_BOOTSTRAP=slurm {hydra} -np 2"),
        ("mpirun (Open MPI)", f"agent='{cluster.program} launch --shielded prted'"),
    ]:
        launcher = cluster.script("mpirun", f"echo '{version}'")
        job = cluster.launch(f"--dry-run --launcher {launcher}", "train")
        assert job.finish() == 0
        assert words in job.out.read_text()
    job = cluster.launch("--shielded", "grep SigBlk /proc/self/status")
    assert job.finish() == 0
    assert int(job.out.read_text().split()[1], 16) >> (signal.SIGTERM - 1) & 1


def test_a_run_that_saves_nothing_is_never_progress(cluster):
    flags = "--epochs 100000 --batch-size 8 --no-save"
    job = cluster.launch("-np 2 --require-progress", f"train {cluster.small} {flags}")
    job.until_training()
    job.process.terminate()
    assert job.finish() == 1
    assert "before it had saved a new step" in job.errors()[0]


def test_a_benchmark_whose_reader_leaves_still_writes_its_result(cluster):
    bench = "bench --model resnet20 --batch-size 4 --steps 20 --device cpu --json result.json"
    command = f"{cluster.program} launch -np 2 {bench} | true"
    assert cluster.start("bash", "-o", "pipefail", "-c", command).result()["verdict"] == "pass"
    endless = cluster.start(
        "bash", "-c", f"{cluster.program} launch -np 2 monitor --watch 0.1 | true"
    )
    assert endless.finish(60) == 0


def test_the_slurm_script_requeues_only_after_progress(cluster):
    cluster.script("scontrol", 'echo "$@" >>requeued')
    cluster.variables |= {
        "PATH": f"{cluster.folder}:{cluster.program.parent}:{os.environ['PATH']}",
        "SLURM_JOB_ID": "42",
        "SLURM_JOB_NUM_NODES": "1",
    }
    script = [ROOT / "examples/slurm-job.sh", *cluster.small.split(), "--steps", "9"]
    for steps in [1, 2]:
        result = cluster.start(*script, "--time-limit", "0").result(75)
        assert (result["steps"], result["out"]) == (steps, "runs/job-42")
    # This start is stopped while it waits for the folder, before any step.
    owner = cluster.folder / result["out"] / ".owner-1"
    owner.write_text("elsewhere\n1\n1\n")
    lock = owner.with_name(".lock")
    os.utime(lock, (0, 0))
    job = cluster.start(*script)
    job.until(lambda: lock.stat().st_mtime > 0)
    for pid, _ in job.processes():
        if pathlib.Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1] == b"train":
            os.kill(pid, signal.SIGTERM)
    assert job.finish() == 1
    assert "before it had saved a new step" in job.errors()[0]
    assert (cluster.folder / "requeued").read_text() == "requeue 42\n" * 2


def test_two_hosts_without_locks_never_share_a_folder(no_locks, cluster):
    def start(host):
        cluster.variables |= {"LD_PRELOAD": str(no_locks), "STAND_IN_HOST": host}
        return cluster.start(*command_for(cluster, 1, "--epochs 100000 --batch-size 8"))

    first = start("alpha")
    first.until((cluster.folder / "run/best.safetensors").exists)
    second = start("beta")
    assert second.finish() == 2
    assert "training there now, on alpha" in second.errors()[0]

    # A suspended job looks dead from another host, and must write nothing once it goes on.
    first.process.send_signal(signal.SIGSTOP)
    os.waitpid(first.process.pid, os.WUNTRACED)
    os.utime(cluster.folder / "run/.owner-1", (1, 1))
    third = start("beta")
    third.until_training()
    first.process.send_signal(signal.SIGCONT)
    assert first.finish() == 1
    third.process.terminate()
    assert third.finish() == 75
