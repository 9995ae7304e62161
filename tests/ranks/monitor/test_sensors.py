"""NVML and Level Zero, through stand-ins that are built against the makers' headers."""

import getpass
import json
import os
import pathlib
import re
import subprocess

import pytest

PROGRAMS = pathlib.Path(os.environ["RESIDUA_PROGRAMS"])
MIB = 1 << 20
GAUGES = ["utilization_percent", "power_watts", "power_limit_watts", "energy_joules", "clock_mhz"]


def run(command, libraries, code=0, **variables):
    environment = os.environ | {"LD_LIBRARY_PATH": libraries, "LC_ALL": "C.UTF-8"}
    environment |= {f"STAND_IN_{name}": str(value) for name, value in variables.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stdout or done.stderr


def residua(arguments, libraries, code=0, **variables):
    return run([PROGRAMS / "residua", *arguments.split()], libraries, code, **variables)


def node_with(libraries, **variables):
    return json.loads(residua("monitor --json", libraries, **variables))["nodes"][0]


@pytest.mark.parametrize("driver", [440, 535, 580])
def test_every_generation_of_nvml_gives_the_same_readings(sensors, driver, gpu_user):
    node = node_with(sensors.nvidia(driver), PID=gpu_user.pid, PROCESSES=52)
    assert node["drivers"] == {"NVIDIA": f"{driver}.54.03"}
    healthy, sparse, _, lost = node["gpus"]
    expected = {
        "name": "NVIDIA H100 80GB HBM3",
        "error": None,
        "utilization_percent": 97,
        "memory_used_bytes": 61000 * MIB,
        "memory_total_bytes": 81559 * MIB,
        "temperature_celsius": 71,
        "power_watts": 499.9,
        "power_limit_watts": 500,
        "clock_mhz": 1410,
        "memory_clock_mhz": 2619,
        "throttling": ["power-capped"],
        "fan_percent": None,
    }
    assert {key: healthy[key] for key in expected} == expected
    alive, ended, *more = healthy["processes"]
    assert (alive["pid"], alive["user"]) == (gpu_user.pid, getpass.getuser())
    assert (alive["command"], alive["memory_used_bytes"]) == (gpu_user.args[0], 61000 * MIB)
    assert alive["cpu_percent"] is not None
    assert [value for value in ended.values() if value is not None] == [5000001]
    assert len(more) == 50

    assert [sparse[key] for key in [*GAUGES, "throttling", "processes"]] == [None] * 7
    assert (sparse["memory_used_bytes"], sparse["fan_percent"]) == (0, 35)
    assert lost["error"] == "GPU is lost"
    assert [lost[key] for key in [*GAUGES, "memory_used_bytes"]] == [None] * 6


def test_mig_instances_have_their_own_memory_and_processes(sensors):
    split = node_with(sensors.nvidia())["gpus"][2]
    assert (split["utilization_percent"], split["throttling"]) == (None, [])
    assert [(part["name"][-7:], part["memory_used_bytes"] // MIB) for part in split["mig"]] == [
        ("3g.20gb", 9000),
        (" 1g.5gb", 100),
    ]
    assert [process["memory_used_bytes"] for process in split["processes"]] == [9000 * MIB]


@pytest.mark.parametrize("loader", ["HAS_ZES_INIT", "OLDER"])
def test_level_zero(sensors, loader):
    node = node_with(sensors.intel(loader))
    assert node["drivers"] == {"Intel": "1.3.27642"}
    healthy, closed, lost = node["gpus"]
    expected = {
        "name": "Intel(R) Data Center GPU Max 1550",
        "uuid": "00010203-0405-0607-0809-0a0b0c0d0e0f",
        "utilization_percent": 75,
        "memory_used_bytes": 32 << 30,
        "memory_total_bytes": 128 << 30,
        "temperature_celsius": 88,
        "power_watts": 450,
        "power_limit_watts": 600,
        "energy_joules": 900,
        "clock_mhz": 900,
        "memory_clock_mhz": None,
        "throttling": ["too hot"],
    }
    assert {key: healthy[key] for key in expected} == expected
    assert [each["memory_used_bytes"] for each in healthy["processes"]] == [1 << 30, 2 << 30]
    assert [closed[key] for key in [*GAUGES, "error", "throttling", "processes"]] == [None] * 8
    assert lost["error"] == "GPU is lost"


def test_one_makers_missing_driver_does_not_hide_the_others_gpus(sensors):
    node = node_with(f"{sensors.nvidia()}:{sensors.intel()}", NO_DRIVER=1)
    assert [gpu["maker"] for gpu in node["gpus"]] == ["Intel"] * 3
    assert "Driver Not Loaded" in node["problems"][0]


def test_the_table_marks_the_unknown_and_spells_out_escapes(sensors, gpu_user):
    table = residua("monitor", sensors.nvidia(), PID=gpu_user.pid)
    assert "\x1b" not in table
    assert re.search(r"GPU 0 .* 97 +59\.6/79\.6 +71 +500/500 +1410 +power-capped, .*\\x1b", table)
    assert re.search(r"GPU 1 +GeForce GTX 750 +\? +0\.0/1\.0 +51 +\? +\?\n", table)
    assert re.search(r"MIG +NVIDIA A100 MIG 1g\.5gb +\? +0\.1/4\.8", table)
    assert re.search(r"GPU 3 .*GPU is lost", table)


def test_the_meter_finds_its_gpu_by_uuid(sensors):
    def meter(number):
        uuid = f"GPU-0000000{number}-1111-2222-3333-444444444444"
        return json.loads(run([PROGRAMS / "residua_meter_probe", uuid], sensors.nvidia()))

    healthy = meter(0)
    assert healthy.pop("joules") in (500, 1000)
    assert healthy.pop("health")["pcie_width"] == 8
    assert healthy == {
        "index": 0,
        "source": "GPU-00000000-1111-2222-3333-444444444444",
        "settings": {"GPU driver": "580.54.03", "GPU power limit": "500 W"},
        "peak_celsius": 71,
        "throttling": {"power-capped": 1},
    }
    assert [meter(1)[key] for key in ["index", "joules", "throttling"]] == [1, None, None]
    assert meter(9)["index"] is None


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-a",
        "-cup",
        "-c --no-header",
        "-F -e dec -P draw",
        "--no-processes --show-power --gpuname-width 9",
        "--gpuname-width 0 --id 3,0",
        "-f",
    ],
)
def test_gpustats_lines_equal_its_own(sensors, flags):
    sleeper = subprocess.Popen(["/bin/sleep", "600"])
    try:
        theirs = run(["gpustat", *flags.split()], sensors.nvidia(), PID=sleeper.pid)
        ours = residua(f"as gpustat {flags}", sensors.nvidia(), PID=sleeper.pid)
    finally:
        sleeper.kill()

    def comparable(text):
        # gpustat cannot see the processes inside MIG instances.
        text = re.sub(r"(\[2\].* MB).*(\n └.*)?", r"\1", text)
        # For a lost GPU, its release writes ? where its newest source writes ??, as we do.
        text = re.sub(r"\[3\].*", lambda line: line[0].replace("??", " ?"), text)
        return re.sub(r"\w{3} \w{3} +\d+ \d\d:\d\d:\d\d \d{4}", "TIME", text)

    assert comparable(ours) == comparable(theirs)


def test_gpustats_json_equals_its_own(sensors, gpu_user):
    flags = "--json --id 0,1"
    theirs = json.loads(run(["gpustat", *flags.split()], sensors.nvidia(), PID=gpu_user.pid))
    ours = json.loads(residua(f"as gpustat {flags}", sensors.nvidia(), PID=gpu_user.pid))
    assert len(ours.pop("query_time")) >= len(theirs.pop("query_time"))
    assert ours == theirs


def test_gpustats_failures(sensors, gpu_user):
    assert "Driver Not Loaded" in residua("as gpustat", sensors.nvidia(), 1, NO_DRIVER=1)
    assert "can't be used together" in residua("as gpustat --json -i", sensors.nvidia(), 1)
    assert "has 4 GPUs" in residua("as gpustat --id 4", sensors.nvidia(), 1)
    assert "(No GPUs are available)" in residua("as gpustat", sensors.nvidia(), GPUS=0)
    assert "\x1b" not in residua("as gpustat -af", sensors.nvidia(), PID=gpu_user.pid)
    assert "\x1b[36m[0]" in residua("as gpustat --color", sensors.nvidia())


def test_diagnose_counts_the_gpus_that_work(sensors, tmp_path):
    def node(gpus, expected, code):
        flags = f"--device cpu --model resnet20 --batch-size 2 --rounds 3 --out {tmp_path} --json -"
        flags += " --test-memory 0"
        text = residua(
            f"diagnose {flags} --expect-gpus {expected}", sensors.nvidia(), code, GPUS=gpus
        )
        return json.loads(text)["nodes"][0]["reasons"]

    assert node(4, 4, 4) == ["NVIDIA GPU 3: GPU is lost", "3 of the 4 expected GPUs work"]
    assert node(2, 2, 5) == ["0 of its 2 GPUs were tested; start a rank for each"]


def probed(uuid, libraries, **variables):
    return json.loads(run([PROGRAMS / "residua_meter_probe", uuid], libraries, **variables))


def test_health_is_read_as_nvml_declares_it(sensors):
    def health(number, driver=580, **variables):
        uuid = f"GPU-0000000{number}-1111-2222-3333-444444444444"
        readings = probed(uuid, sensors.nvidia(driver), **variables)["health"]
        return {name: value for name, value in readings.items() if not name.startswith("host_")}

    assert health(0, UNCORRECTED=1, REMAP_FAILED=1) == {
        "gpu_memory_bytes": 81559 * MIB,
        "ecc_enabled": 1,
        "ecc_corrected": 7,
        "ecc_uncorrected": 1,
        "remapped_rows": 3,
        "remap_pending": 0,
        "remap_failed": 1,
        "pcie_width": 8,
        "pcie_max_width": 16,
        "pcie_replays": 5,
        "nvlinks_up": 2,
        "nvlink_errors": 12,
    }
    assert health(0, driver=440)["remap_pending"] == 1
    assert health(1) == {"gpu_memory_bytes": 1024 * MIB, "nvlinks_up": 0}


def test_a_tile_has_the_sensors_of_its_card(sensors):
    card = "00010203-0405-0607-0809-0a0b0c0d0e0f"
    for tile in [card[:-2] + "01", card[:-2] + "02", card + "/1"]:
        assert probed(tile, sensors.intel())["source"] == card
    assert probed("f" + card[1:], sensors.intel())["index"] is None
