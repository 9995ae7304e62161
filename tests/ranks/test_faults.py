"""Whatever goes wrong, the job ends, and says why once."""

import contextlib
import os
import pathlib
import signal
import socket
import subprocess
import time

import pytest
from safetensors.numpy import load_file

TIMEOUT = 3
ENDLESS = f"--epochs 100000 --batch-size 8 --out run --stall-timeout {TIMEOUT}"
SAVING = f"{ENDLESS} --model resnet18 --checkpoint-every 1"


def is_saving(pid):
    with contextlib.suppress(OSError):
        targets = [os.readlink(link) for link in pathlib.Path(f"/proc/{pid}/fd").iterdir()]
        return any("/checkpoints/" in target for target in targets)
    return False


def reach(job, moment):
    job.until_training()
    if moment == "saving":
        job.until(lambda: list(job.folder.glob("run/checkpoints/step-*.safetensors")))
        leader = job.rank(0)
        job.until(lambda: is_saving(leader))


def expect_clean_end(job, words):
    assert job.finish(TIMEOUT + 10) == 1, job.err.read_text()
    assert any(words in error for error in job.errors()) or not words, job.err.read_text()
    assert not job.leftovers()
    for file in job.folder.glob("run/**/*.safetensors*"):
        assert load_file(file)


@pytest.mark.parametrize(("moment", "victim"), [("stepping", 1), ("saving", 0), ("saving", 1)])
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_rank_is_killed_or_frozen(moment, victim, fault, cluster):
    job = cluster.train(2, SAVING if moment == "saving" else ENDLESS)
    reach(job, moment)
    os.kill(job.rank(victim), fault)
    # A launcher answers a death by killing the others at once.
    expect_clean_end(
        job, f"rank {victim} on {socket.gethostname()}" if fault == signal.SIGSTOP else ""
    )


@pytest.mark.parametrize("fault", ["KILL", "STOP"])
def test_a_rank_is_killed_or_frozen_at_the_start(fault, cluster):
    wrapper = cluster.before_rank(1, f"kill -{fault} $$")
    job = cluster.launch("-np 3", f"{wrapper} train {cluster.small} {ENDLESS}")
    expect_clean_end(
        job, f"no sign of rank 1 on {socket.gethostname()}." if fault == "STOP" else ""
    )


def test_an_error_right_after_a_launchers_banner_causes_no_restart(cluster):
    rank = cluster.script("rank", r"printf 'banner\n\0error: bad flags\n' >&2; exit 1")
    job = cluster.launch("-np 2 --max-restarts 1", str(rank))
    assert job.finish() == 1
    assert "\nerror: bad flags" in job.err.read_text()
    assert "Starting again" not in job.err.read_text()


def test_a_frozen_rank_ends_a_job_under_the_plain_launcher(cluster):
    job = cluster.start(
        "mpiexec", "-n", 3, cluster.program, "train", *f"{cluster.small} {ENDLESS}".split()
    )
    job.until_training()
    os.kill(job.rank(2), signal.SIGSTOP)
    assert job.finish(TIMEOUT + 10) != 0
    assert "lost contact with rank 2" in job.errors()[0]
    assert not job.leftovers()


@pytest.mark.parametrize("moment", ["start", "stepping", "saving"])
def test_the_link_is_cut(moment, two_hosts, cluster):
    arguments = f"train {cluster.small} {SAVING if moment == 'saving' else ENDLESS}"
    if moment == "start":
        job = two_hosts.launch(
            arguments, cluster.before_rank(1, f"{two_hosts.cut_command()}; touch cut")
        )
        job.until((cluster.folder / "cut").exists)
    else:
        job = two_hosts.launch(arguments)
        reach(job, moment)
        subprocess.run(two_hosts.cut_command().split(), check=True)
    assert job.finish(TIMEOUT + 10) == 1, job.err.read_text()
    expect_clean_end(job, "" if moment == "start" else "rank 1 on beta")


def test_a_slow_save_and_a_suspended_job_are_no_stall(cluster):
    job = cluster.train(2, "--epochs 100000 --batch-size 8 --out run --stall-timeout 2")
    job.until_training()
    # Writing to a pipe takes until someone reads it.
    pipe = cluster.folder / "run/model.safetensors"
    ranks = [job.rank(0), job.rank(1)]
    for pid in ranks:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(3)
    pipe.unlink(missing_ok=True)
    os.mkfifo(pipe)
    for pid in ranks:
        os.kill(pid, signal.SIGCONT)
    time.sleep(5)
    job.process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        while job.process.poll() is None:
            subprocess.run(["cat", pipe], stdout=subprocess.DEVNULL, timeout=2, check=True)
    assert job.finish() == 75, job.err.read_text()


def test_a_lost_rank_is_restarted_and_the_run_is_bit_identical(cluster):
    flags = f"train {cluster.small} --epochs 12 --batch-size 8 --deterministic --checkpoint-every 2"
    cluster.launch("-np 2", f"{flags} --out whole").result()
    job = cluster.launch("-np 2 --max-restarts 2", flags)
    for step in [5, 15]:
        job.until(
            lambda step=step: any(
                int(file.stem[5:]) > step
                for file in cluster.folder.glob("runs/*/checkpoints/step-*.safetensors")
            )
        )
        os.kill(job.rank(step % 2), signal.SIGKILL)
    weights = cluster.folder / job.result()["weights"]
    assert job.err.read_text().count("Starting again") == 2
    assert weights.read_bytes() == (cluster.folder / "whole/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--bach-size 4", 2, "--batch-size"),
        ("--data nowhere", 3, "nowhere"),
        ("--lr 1e30 --steps 9", 1, "diverged"),
    ],
)
def test_a_shared_error_is_said_once_and_not_repeated(flags, code, words, cluster):
    job = cluster.launch("-np 3 --max-restarts 2", f"train {cluster.small} {flags}")
    assert job.finish() == code, job.err.read_text()
    assert [words in error for error in job.errors()] == [True]


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ('set -- "$@" --lr 0.5', 2, "lr is 0.1 on rank 0 and 0.5 on rank 1"),
        ('set -- "$@" --nonsense', 2, "rank 1 on"),
        ("cp -r data other; rm other/train/a/0.png; set -- $@ --data other", 3, "47 images"),
    ],
)
def test_ranks_that_differ_are_refused(change, code, words, cluster):
    job = cluster.launch(
        "-np 2", f"{cluster.before_rank(1, change)} train {cluster.small} --lr 0.1 --batch-size 4"
    )
    assert job.finish() == code, job.err.read_text()
    assert words in job.errors()[0]


def test_the_other_familys_library_is_refused(cluster):
    if "RESIDUA_OTHER_MPI" not in os.environ:
        pytest.skip("RESIDUA_OTHER_MPI does not name an installation of the other family")
    cluster.variables["RESIDUA_MPI_LIBRARY"] = f"{os.environ['RESIDUA_OTHER_MPI']}/lib/libmpi.so"
    job = cluster.train(2, "--steps 1 --out run --stall-timeout 10")
    assert job.finish() == 2, job.err.read_text()
    assert "own launcher" in job.errors()[0]
    assert not (cluster.folder / "run").exists()
