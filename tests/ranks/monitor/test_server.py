"""What --serve answers, and to whom."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.error

import pytest

ENDLESS = "--steps 1000000 --batch-size 4 --lr 0.001 --no-save --serve 0 --interval 0.2"
UNFINISHED = b"GET /api/status HTTP/1.1\r\nX-Slow: "


def refusal(site, path, **headers):
    with pytest.raises(urllib.error.HTTPError) as caught:
        site.get(path, **headers)
    return caught.value.code


def test_promtool_accepts_the_metrics_of_a_run_with_every_kind_of_gpu(cluster, sensors, site_of):
    cluster.variables["LD_LIBRARY_PATH"] = f"{sensors.nvidia()}:{sensors.intel()}"
    site = site_of(cluster.train(2, f"{ENDLESS} --train-accuracy"))
    site.status_when(
        lambda status: (
            status["job"]
            and status["job"]["val_top1"] is not None
            and all(rank["compute_seconds"] for rank in status["job"]["per_rank"])
        )
    )
    metrics = site.get("/metrics")
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=metrics, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr.strip()) == (0, "")
    for line in [
        r'residua_images_per_second\{model="resnet20"\} [0-9.]+',
        r'residua_rank_compute_seconds\{host=".*",rank="1"\} 0\.\d+',
        r'residua_gpu_utilization_ratio\{.*gpu="0",name="NVIDIA H100.*\} 0\.97',
        r'residua_gpu_throttled\{.*maker="Intel",gpu="0".*reason="too hot"\} 1',
        r'residua_gpu_up\{.*maker="NVIDIA",gpu="3"\} 0',
    ]:
        assert re.search(f"^{line}$", metrics, re.M), line
    assert not re.search(r"residua_gpu_power_watts.*GTX", metrics)
    assert "NVIDIA H100" in site.get("/gpustat.txt")


class Clients(contextlib.ExitStack):
    """Connections to a site that never read, and that send a byte each at every drip()."""

    def __init__(self, site):
        super().__init__()
        self.site = site
        self.sockets = []

    def connect(self, opening):
        client = self.enter_context(socket.create_connection(("127.0.0.1", self.site.port), 60))
        client.sendall(opening)
        self.sockets.append(client)
        return client

    def drip(self):
        """Returns how many of the connections are still open."""
        still_open = 0
        for client in self.sockets:
            with contextlib.suppress(OSError):
                still_open += client.send(b"x")
        time.sleep(0.05)
        return still_open


def test_fifty_bad_clients_neither_stop_the_steps_nor_hold_up_the_end(cluster, site_of):
    job = cluster.start(cluster.program, "train", *f"{cluster.small} {ENDLESS}".split())
    site = site_of(job)
    before = site.status_when(lambda status: status["job"])["job"]["step"]
    openings = [
        b"",
        UNFINISHED,
        b"\x00\xff\x16\x03 nonsense\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n",
        b"GET /" + b"a" * 20000 + b" HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.1\r\nRange: bytes=9-1\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\n\r\n",
    ]
    with Clients(site) as clients:
        for number in range(50):
            clients.connect(openings[number % len(openings)])
        for _ in range(3):
            clients.drip()
            status = site.status_when(lambda now, then=before: now["job"]["step"] > then)
            before = status["job"]["step"]

        for _ in range(100):
            clients.connect(UNFINISHED)
        job.process.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + 60
        while job.process.poll() is None:
            assert time.monotonic() < deadline
            clients.drip()
    assert job.result(75)["steps"] > before


def test_dripping_clients_are_cut_off_and_cost_the_others_no_answer(cluster, site_of):
    job = cluster.start(cluster.program, "monitor", "--serve", "0")
    site = site_of(job)
    site.status_when(lambda status: not status["nodes"][0]["stale"])
    tasks = f"/proc/{job.process.pid}/task"
    threads = len(os.listdir(tasks))
    with Clients(site) as dripping, Clients(site) as honest:
        for _ in range(7):
            for _ in range(10):
                dripping.connect(UNFINISHED)
            honest.connect(b"GET /api/status HTTP/1.1\r\n\r\n")

        def all_are_cut_off():
            assert len(os.listdir(tasks)) <= threads
            return dripping.drip() == 0

        job.until(all_are_cut_off)
        for client in honest.sockets:
            with client.makefile("rb") as answer:
                head, body = answer.read().split(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200")
            assert json.loads(body)["nodes"]


def test_it_takes_at_most_25_requests_a_second(cluster, site_of):
    site = site_of(cluster.start(cluster.program, "monitor", "--serve", "0"))
    start = time.monotonic()
    with Clients(site) as clients:
        for client in [clients.connect(b"HEAD / HTTP/1.1\r\n\r\n") for _ in range(26)]:
            assert client.recv(100).startswith(b"HTTP/1.1 200")
    assert time.monotonic() - start >= 1


def test_a_client_cannot_ask_for_ranges_or_compression(cluster, site_of):
    site = site_of(cluster.start(cluster.program, "monitor", "--serve", "0"))
    headers = {"Range": "bytes=0-,0-,99999999-", "Accept-Encoding": "br, gzip"}
    assert site.get("/", **headers) == site.get("/")


def test_it_is_read_only_and_only_for_loopback(cluster, site_of):
    cluster.variables |= {"USER": "ada", "SLURM_SUBMIT_HOST": "login1"}
    job = cluster.start(cluster.program, "monitor", "--serve", "0")
    site = site_of(job)
    assert json.loads(site.get("/api/status"))["interval_seconds"] == 5
    forward = f"{site.port}:127.0.0.1:{site.port}"
    assert f"ssh -N -L {forward} -J ada@login1 ada@{socket.gethostname()}" in job.out.read_text()
    with open("/proc/net/tcp") as table:
        assert f" 0100007F:{site.port:04X} 00000000:0000 0A" in table.read()
    assert refusal(site, "/", Host="elsewhere.example") == 403
    assert refusal(site, "/../../etc/passwd") == 404
    with socket.create_connection(("127.0.0.1", site.port)) as client:
        client.sendall(b"DELETE /api/status HTTP/1.1\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 405")

    second = subprocess.run(
        [cluster.program, "bench", "--serve", str(site.port)], capture_output=True, text=True
    )
    assert second.returncode == 2
    assert f"port {site.port} is in use" in second.stderr
    job.process.send_signal(signal.SIGINT)
    assert job.finish() == 0


def test_beyond_loopback_it_takes_a_token(cluster, site_of):
    site = site_of(cluster.start(cluster.program, "monitor", "--serve", "0.0.0.0:0"))
    token = re.fullmatch(r"\?token=([0-9a-f]{32})", site.query)[1]
    for path in ["/", "/metrics", "/api/status", "/?token=", f"/?token={token[:-1]}"]:
        assert refusal(site, path) == 401
    assert "<title>Residua" in site.get(f"/{site.query}")
    assert "residua_node_up" in site.get("/metrics", Authorization=f"Bearer {token}")


def test_a_token_of_ones_own_stays_out_of_the_log(cluster, site_of):
    cluster.variables["RESIDUA_TOKEN"] = token = "a-secret-of-some-length"
    site = site_of(cluster.start(cluster.program, "monitor", "--serve", "0"))
    assert token not in site.job.out.read_text()
    assert refusal(site, "/") == 401
    assert "<title>Residua" in site.get(f"/?token={token}")


def test_a_driver_that_hangs_makes_the_node_stale_and_stops_no_training(cluster, sensors, site_of):
    hang = cluster.folder / "hang"
    cluster.variables |= {"LD_LIBRARY_PATH": sensors.nvidia(), "STAND_IN_HANG": str(hang)}
    job = cluster.train(1, ENDLESS)
    site = site_of(job)
    site.status_when(lambda status: status["job"] and not status["nodes"][0]["stale"])
    hang.touch()
    step = site.status_when(lambda status: status["nodes"][0]["stale"])["job"]["step"]
    job.until(lambda: "residua_gpu" not in site.get("/metrics"))
    job.process.send_signal(signal.SIGTERM)
    assert job.result(75)["steps"] > step
