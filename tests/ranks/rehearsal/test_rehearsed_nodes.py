"""A node of several rehearsed GPUs: its ranks, where they run, and what diagnose times."""

import json
import os

import pytest

SMALL = "--model resnet20 --image-size 8 --batch-size 2 --device cuda"


def test_launch_starts_a_rank_for_each_gpu_on_the_cores_near_it(rehearsal, tmp_path):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("there is only one core")
    half = len(cores) // 2
    for bus, near in [("a0", cores[-half:]), ("a1", cores[:half])]:
        (folder := tmp_path / f"sys/bus/pci/devices/0000:{bus}:00.0").mkdir(parents=True)
        (folder / "local_cpulist").write_text(",".join(map(str, near)) + "\n")
    command = [
        rehearsal.program,
        "launch",
        "bench",
        *SMALL.split(),
        "--steps",
        1,
        "--json",
        "result.json",
    ]
    result = rehearsal.start(command, {"RESIDUA_SYSTEM_ROOT": tmp_path}, gpus=2).result()
    firsts = [int(place["cores"].replace("-", ",").split(",")[0]) for place in result["placement"]]
    assert firsts == [cores[-half], cores[0]]


def test_diagnose_tests_the_memory_and_times_the_bus_and_each_pair_of_gpus(rehearsal):
    run = rehearsal.run(
        f"diagnose {SMALL} --rounds 3 --stall-timeout 90 --tolerance 100% --test-memory 256K",
        3,
        gpus=3,
    )
    assert run.code == 0, run.out + run.err
    for device in json.loads((run.folder / "result.json").read_text())["devices"]:
        assert device["evidence"]["tested_memory_bytes"] == 256 << 10
        counts = {name: len(samples) for name, samples in device["evidence"]["bandwidths"].items()}
        assert counts == {"memory": 10, "host_to_device": 10, "peer": 10, "slower_peer": 10}
