"""A script under mpirun is one job."""

import os
import pathlib
import shutil
import subprocess
import sys

import pytest

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", "2"]
START = """
import numpy as np, residua
data = tuple(np.load("colours.npz").values())
options = dict(epochs=2, batch_size=8, threads=1)
"""


@pytest.mark.parametrize("first", ["", "from mpi4py import MPI"])
def test_the_ranks_train_one_model_and_go_on_after_a_shared_error(script, first):
    done = script(
        first
        + START
        + """
import time
time.sleep(3 * residua.rank())
try:
    residua.train(data, epochs=0)
except residua.UsageError:
    run = residua.train(data, out="run", **options)
assert residua.bench(model="resnet20", batch_size=2, steps=2, threads=1)["ranks"] == 2
if residua.rank() == 1:
    assert residua.load(run.weights, threads=1).evaluate(data)["val_images"] == 96
print(residua.rank(), run["ranks"], run["global_batch_size"], len(run.history), run.weights)
""",
        launcher=MPIRUN,
        MPI4PY_LIBMPI=str(pathlib.Path(shutil.which("mpirun")).parents[1] / "lib/libmpi.so.40"),
    )
    assert done.returncode == 0, done.stderr
    ours = pathlib.Path("run/model.safetensors").absolute()
    assert sorted(done.stdout.splitlines()) == [f"{rank} 2 16 2 {ours}" for rank in range(2)]
    flags = ["train", "--data=colours.npz", "--epochs=2", "--batch-size=8", "--threads=1"]
    subprocess.run(
        [*MPIRUN, pathlib.Path(sys.executable).with_name("residua"), *flags, "--out=theirs"],
        check=True,
    )
    assert ours.read_bytes() == pathlib.Path("theirs/model.safetensors").read_bytes()


def test_ranks_get_their_cores_back_and_one_that_has_finished_is_named(script):
    done = script(
        START
        + """
import os, time
cores = os.sched_getaffinity(0)
for _ in range(2):
    residua.train(data, steps=1, no_save=True, stall_timeout=2)
    time.sleep(4 * residua.rank())
print(os.sched_getaffinity(0) == cores, flush=True)
if residua.rank() == 0:
    residua.train(data, stall_timeout=2)
""",
        launcher=MPIRUN,
    )
    assert done.stdout.split() == ["True"] * 2, done.stderr
    assert done.returncode != 0
    assert "it has finished, and the others have waited 2 s" in done.stderr


def test_one_ranks_callback_stops_all(script):
    done = script(
        START
        + """
run = residua.train(data, callback=lambda e: not (residua.rank() and e.done == 3), **options)
print(run.finished, run["steps"])
""",
        launcher=MPIRUN,
    )
    assert done.stdout.splitlines() == ["False 4"] * 2, done.stderr
    assert len(os.listdir("runs")) == 1


@pytest.mark.parametrize(
    ("fault", "words"),
    [("data = 'nowhere'", "nowhere"), ("raise KeyError('lost')", "KeyError('lost')")],
)
def test_a_rank_that_fails_alone_ends_the_job(script, fault, words):
    done = script(
        f"""{START}
residua.train(data, no_save=True, **options)
if residua.rank() == 1:
    {fault}
try:
    residua.train(data, no_save=True, **options)
except residua.Error:
    residua.train(data, no_save=True, **options)
""",
        launcher=MPIRUN,
    )
    assert done.returncode != 0
    (error,) = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert error.startswith("error: rank 1 on ")
    assert words in error
