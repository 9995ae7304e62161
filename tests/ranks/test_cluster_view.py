"""monitor, diagnose and sweeps on several ranks. No verdict on speed is asserted."""

import json
import os
import signal

import pytest

WORK = "--model resnet20 --batch-size 2 --device cpu --threads 1 --json result.json"
# So wide that no speed can fail.
DIAGNOSE = f"diagnose {WORK} --rounds 3 --tolerance 100% --test-memory 1M --out found"


def test_monitor_gathers_two_hosts_and_marks_a_silent_one(cluster, two_hosts):
    job = two_hosts.launch("monitor --watch 0.2 --stall-timeout 1 --json result.json")

    def stale():
        file = cluster.folder / "result.json"
        nodes = json.loads(file.read_text())["nodes"] if file.exists() else []
        return {node["host"]: node["stale"] for node in nodes if node["cpu"]}

    job.until(lambda: stale() == {"alpha": False, "beta": False})
    os.kill(job.rank(1), signal.SIGSTOP)
    job.until(lambda: stale() == {"alpha": False, "beta": True})
    job.until(lambda: "beta   STALE" in job.out.read_text())
    os.kill(job.rank(1), signal.SIGCONT)
    job.until(lambda: stale() == {"alpha": False, "beta": False})
    os.kill(job.rank(0), signal.SIGTERM)
    assert job.finish() == 0, job.err.read_text()


def test_diagnose_goes_through_every_phase(cluster, two_hosts):
    result = two_hosts.launch(f"{DIAGNOSE} --duration 1 --data data --image-size 12").result()
    assert [device["name"] for device in result["devices"]] == ["alpha CPU", "beta CPU"]
    first, second = (device["evidence"] for device in result["devices"])
    assert first["checksum"] == second["checksum"] != ""
    assert (len(first["alone"]), bool(first["soak"])) == (3, True)
    (link,) = result["links"]
    assert link["hosts"] == ["alpha", "beta"]
    assert link["bytes_per_second"] > 0
    assert [len(first["links"]), len(second["links"]), len(second["bandwidths"]["memory"])] == [
        1,
        0,
        10,
    ]
    alone = sum(device["images_per_second"] for device in result["devices"])
    together = result["together"]["images_per_second"]
    assert result["scaling_efficiency"] == pytest.approx(together / alone)
    assert len(result["with_input"]["input_wait_seconds"]) == 2


def test_diagnose_names_the_rank_whose_sums_differ(cluster):
    # With other instructions, oneDNN rounds otherwise: as a faulty unit would, by the last bit.
    # It multiplies ResNet-18's last layer, while our own kernels take AVX2 on every rank.
    wrapper = cluster.before_rank(1, "export ONEDNN_MAX_CPU_ISA=SSE41")
    flags = DIAGNOSE.replace("resnet20", "resnet18 --image-size 32")
    job = cluster.launch("-np 3", f"env ONEDNN_MAX_CPU_ISA=AVX2 {wrapper} {flags}")
    assert [device["verdict"] for device in job.result(4)["devices"]] == ["pass", "fail", "pass"]
    assert "CPU 1: its checksum differs from that of 2 identical devices" in job.out.read_text()
    assert [node["verdict"] for node in job.result(4)["nodes"]] == ["fail"]


def test_an_unusable_device_fails_and_the_others_are_still_timed(cluster):
    wrapper = cluster.before_rank(2, 'export CUDA_VISIBLE_DEVICES=; set -- "$@" --device cuda')
    result = cluster.launch("-np 3", f"{wrapper} {DIAGNOSE}").result(4)
    *sound, broken = result["devices"]
    assert [(each["verdict"], len(each["evidence"]["with_node"])) for each in sound] == [
        ("pass", 3)
    ] * 2
    assert broken["reasons"][0].startswith("unusable: --device cuda")
    assert result["scaling_efficiency"] is None


def test_a_rank_that_never_comes_leaves_the_others_their_verdicts(cluster):
    wrapper = cluster.before_rank(1, "exec sleep 600")
    job = cluster.launch("-np 3", f"{wrapper} {DIAGNOSE}")
    job.until(lambda: len(list(cluster.folder.glob("found/rank-*.json"))) == 2)
    os.kill(job.rank(1), signal.SIGKILL)
    assert job.finish() != 0

    flags = "--from found --tolerance 100% --json result.json"
    result = cluster.start(cluster.program, "diagnose", *flags.split()).result(4)
    assert [(each["rank"], each["verdict"]) for each in result["devices"]] == [
        (0, "pass"),
        (2, "pass"),
    ]
    assert result["reasons"] == ["it did not get past: the own checks", "no result from rank 1"]


def test_a_job_that_is_lost_in_its_soak_does_not_pass(cluster):
    job = cluster.launch("-np 2", f"{DIAGNOSE} --duration 10m")
    job.until(
        lambda: (
            sum("full load" in each.read_text() for each in job.folder.glob("found/*.json")) == 2
        )
    )
    os.kill(job.rank(1), signal.SIGKILL)
    assert job.finish() != 0
    flags = "--from found --tolerance 100% --json result.json"
    result = cluster.start(cluster.program, "diagnose", *flags.split()).result(5)
    assert result["reasons"] == ["it did not get past: all devices at full load, for 10m00s"]


def test_bad_flags_of_diagnose_are_reported_once(cluster):
    job = cluster.launch("-np 2", f"{DIAGNOSE} --batch-size 1000000")
    assert job.finish() == 2
    assert ["largest batch that fits" in line for line in job.errors()] == [True]


def test_a_sweep_passes_over_what_does_not_fit(cluster):
    result = cluster.launch("-np 2", f"bench {WORK} --steps 2 --batch-size 2,500000,4").result()
    assert [run["global_batch_size"] for run in result["runs"]] == [4, 8]
    assert [skipped["flags"] for skipped in result["skipped"]] == ["--batch-size 500000"]
