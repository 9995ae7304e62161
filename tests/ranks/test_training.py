"""Several ranks train one model."""

import contextlib
import json
import os
import pathlib
import random
import shutil
import signal
import subprocess
import time

import pytest
from weights import distance, flat_weights

ROOT = pathlib.Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("ranks", [2, 4])
def test_in_double_and_through_the_stand_in_for_nccl(ranks, cluster):
    job = cluster.launch(f"-np {ranks}", f"{cluster.program}_cuda_tests --gtest_filter=Ranks.*")
    assert job.finish() == 0, job.out.read_text() + job.err.read_text()
    assert job.out.read_text().count("PASSED") == ranks


def test_ranks_with_sync_bn_give_the_weights_of_one(cluster):
    results = {}
    for ranks in [1, 2, 4]:
        job = cluster.train(
            ranks, f"--batch-size {16 // ranks} --steps 3 --sync-bn --mixup 1 --out {ranks}"
        )
        results[ranks] = job.result()
        assert job.out.read_text().count("model ") == 1
        assert (results[ranks]["ranks"], results[ranks]["val_images"]) == (ranks, 3)
        assert distance(*(flat_weights(cluster.folder / str(n)) for n in [ranks, 1])) < 1e-4
        for key in ["train_loss", "val_loss"]:
            assert results[ranks][key] == pytest.approx(results[1][key], rel=1e-3)


def test_ranks_draw_the_masks_of_one(cluster):
    model = "--model convnext_atto --image-size 32 --dropout 0.3 --drop-path 0.5 --lr 0.1"
    for ranks in [1, 2]:
        cluster.train(ranks, f"{model} --batch-size {8 // ranks} --steps 3 --out {ranks}").result()
    assert distance(*(flat_weights(cluster.folder / name) for name in "12")) < 1e-5


def test_scores_are_exact_with_more_ranks_than_images(cluster):
    cluster.train(1, "--steps 2 --out run").result()
    scoring = f"eval {cluster.small} --weights run/model.safetensors"
    one, four = (cluster.launch(f"-np {ranks}", scoring).result() for ranks in [1, 4])
    assert (four["val_images"], four["val_top1"]) == (3, one["val_top1"])
    assert four["val_loss"] == pytest.approx(one["val_loss"], rel=1e-5)
    assert four["confusion_matrix"] == one["confusion_matrix"]


def test_uneven_data_a_damaged_image_and_the_plain_launcher(cluster):
    (cluster.folder / "data/train/a/bad.png").write_text("junk")
    flags = "--batch-size 4 --accumulate 2 --compress bf16 --epochs 4 --max-bad-images 1"
    job = cluster.start(
        "mpiexec", "-n", 3, cluster.program, "train", *f"{cluster.small} {flags}".split()
    )
    result = job.result()
    assert (result["steps"], result["global_batch_size"], result["skipped_images"]) == (8, 24, 1)
    assert "bad.png" in job.err.read_text()


def test_bench_reports_each_rank_and_writes_a_trace(cluster):
    flags = "--model resnet20 --batch-size 8 --steps 3 --device cpu --json result.json"
    result = cluster.launch("-np 2", f"bench {flags} --trace trace.json").result()
    assert result["verdict"] == "pass"
    assert result["images_per_second"] == pytest.approx(16 / result["median_step_seconds"])
    assert all(rank["compute_seconds"] > 0 for rank in result["per_rank"])
    if len(os.sched_getaffinity(0)) > 1:
        assert len({rank["cores"] for rank in result["placement"]}) == 2
    events = json.loads((cluster.folder / "trace.json").read_text())["traceEvents"]
    spans = {(event["pid"], event["name"]) for event in events if event["ph"] == "X"}
    assert {(rank, name) for rank in [0, 1] for name in ["compute", "input", "all-reduce"]} <= spans


def test_allreduce_is_checked_and_timed(cluster):
    result = cluster.launch(
        "-np 2", "bench --allreduce --steps 1 --device cpu --json result.json"
    ).result()
    assert result["verdict"] == "pass"
    largest = result["allreduce"][-1]
    assert largest["bus_bytes_per_second"] == pytest.approx(2**28 / largest["seconds"])


def test_a_signal_saves_and_any_rank_count_resumes(cluster):
    flags = "--global-batch-size 8 --epochs 12 --sync-bn"
    cluster.train(2, f"{flags} --out whole").result()
    for target in ["launch", "rank"]:
        job = cluster.train(2, f"{flags} --out parts")
        job.until_training()
        os.kill(job.process.pid if target == "launch" else job.rank(1), signal.SIGTERM)
        assert not job.result(75)["finished"]
    shutil.copytree(cluster.folder / "parts", cluster.folder / "alone")
    assert cluster.train(2, f"{flags} --out parts").result()["steps"] == 72
    assert (flat_weights(cluster.folder / "parts") == flat_weights(cluster.folder / "whole")).all()
    assert cluster.train(1, f"{flags} --out alone").result()["steps"] == 72


def test_a_module_built_with_this_mpis_own_compiler(cluster):
    module = cluster.folder / "site.so"
    compiler = shutil.which("gcc") or os.environ["CXX"].replace("g++", "gcc")
    command = ["mpicc", "-shared", "-fPIC", "-O2", ROOT / "src/comm/mpi/module.c", "-o", module]
    subprocess.run(
        command, check=True, env=os.environ | {"OMPI_CC": compiler, "MPICH_CC": compiler}
    )
    cluster.variables["RESIDUA_MPI_MODULE"] = str(module)
    assert cluster.train(2, "--steps 2 --compress fp16").result()["ranks"] == 2
    module.unlink()
    assert cluster.train(2, "--steps 2").finish() == 2


def test_two_hosts(two_hosts, cluster):
    flags = "--global-batch-size 16 --steps 3 --sync-bn"
    job = two_hosts.launch(f"train {cluster.small} {flags} --out two")
    result = job.result()
    assert "WARN" not in job.out.read_text()  # UCX tells of what was left pending.
    assert [rank["host"] for rank in result["placement"]] == ["alpha", "beta"]
    cluster.train(1, f"{flags} --out one").result()
    assert (
        distance(flat_weights(cluster.folder / "two"), flat_weights(cluster.folder / "one")) < 1e-4
    )


def test_the_pbs_script_on_two_hosts(two_hosts, cluster):
    (cluster.folder / "nodes").write_text("alpha\nbeta\n")
    (cluster.folder / "recipe.yaml").write_text(
        "data: data\nsteps: 4\nthreads: 1\njson: result.json\n"
    )
    two_hosts.shell.rename(cluster.folder / "pbs_tmrsh")
    cluster.script("qsub", 'echo "$@" >submitted')
    cluster.variables |= {
        "PATH": f"{cluster.folder}:{cluster.program.parent}:{os.environ['PATH']}",
        "PBS_NODEFILE": str(cluster.folder / "nodes"),
        "PBS_O_WORKDIR": str(cluster.folder),
        "CONFIG": "recipe.yaml",
        "OUT": "run",
    }
    for limit, code, steps in [("0", 75, 1), ("1h", 0, 4)]:
        job = cluster.start("./pbs_tmrsh", "alpha", f"LIMIT={limit} {ROOT}/examples/pbs-job.sh")
        result = job.result(code)
        assert (result["steps"], result["placement"][1]["host"]) == (steps, "beta")
    assert "OUT=run,LIMIT=0" in (cluster.folder / "submitted").read_text()


KFAC = "--optimizer kfac --kfac-factor-interval 2 --kfac-inverse-interval 5 --kfac-skip layer3"


def test_kfacs_placements_agree_on_four_ranks(cluster):
    flags = f"{KFAC} --kfac-method eigen --batch-size 4 --steps 7"
    cluster.train(4, f"{flags} --out all").result()
    for placement in ["mem-opt", "hybrid --kfac-worker-fraction 0.5"]:
        out = cluster.folder / placement.split()[0]
        # The bases that several ranks hold must also get through a checkpoint.
        cluster.train(4, f"{flags} --kfac-placement {placement} --out {out} --time-limit 0").result(
            75
        )
        cluster.train(4, f"{flags} --kfac-placement {placement} --out {out}").result()
        assert (flat_weights(out) == flat_weights(cluster.folder / "all")).all()
    job = cluster.train(4, f"{flags} --kfac-placement hybrid --kfac-worker-fraction 0.75")
    assert job.finish() == 2
    assert "do not divide 4 ranks" in job.errors()[0]


@pytest.mark.parametrize(
    "optimizer",
    ["sgd", "lars", "adam", "adamw --ema 0.9", "rmsprop", f"kfac {KFAC} --kfac-placement mem-opt"],
    ids=lambda flags: flags.split()[0],
)
def test_killed_at_random_moments_it_ends_as_unbroken(optimizer, cluster):
    flags = f"--optimizer {optimizer} --batch-size 4 --epochs 5 --deterministic"
    cluster.train(2, f"{flags} --out whole").result()
    moments = random.Random(1)
    saved = cluster.folder / "parts/checkpoints"
    for _ in range(2):
        before = set(saved.glob("step-*"))
        job = cluster.train(2, f"{flags} --out parts --checkpoint-every 1")
        job.until(lambda before=before: set(saved.glob("step-*")) - before)
        time.sleep(moments.uniform(0, 0.03))
        for pid, _ in list(job.processes()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert job.finish() != 0
    cluster.train(2, f"{flags} --out parts").result()
    assert (flat_weights(cluster.folder / "parts") == flat_weights(cluster.folder / "whole")).all()


def test_another_rank_count_keeps_the_order_and_the_schedule(cluster):
    flags = f"{KFAC} --global-batch-size 16 --steps 3 --sync-bn --mixup 1 --kfac-placement mem-opt"
    cluster.train(1, f"{flags} --out whole").result()
    cluster.train(2, f"{flags} --out parts --time-limit 0").result(75)
    cluster.train(4, f"{flags} --out parts").result()
    assert distance(*(flat_weights(cluster.folder / name) for name in ["parts", "whole"])) < 1e-4
