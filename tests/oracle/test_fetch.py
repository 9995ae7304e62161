"""Downloading, from a server on loopback that misbehaves."""

import collections
import contextlib
import gzip
import hashlib
import http.server
import io
import itertools
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import tarfile
import threading
import time

import numpy as np
import pytest
from conftest import PROGRAMS
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.file_download import repo_folder_name
from safetensors.numpy import save

CIFAR = "cifar-10-binary.tar.gz"
CONFIG, WEIGHTS = "a/b/resolve/main/config.json", "a/b/resolve/main/model.safetensors"


def git_hash(contents):
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents)


def etag(contents):
    return f'"{hashlib.sha3_256(contents).hexdigest()}"'


def hub_files():
    shape = {"input_size": [3, 8, 8], "mean": [0.5], "std": [0.25]}
    config = {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": shape}
    weights = np.random.default_rng(1).random(1_000_000, dtype="f4")
    return {CONFIG: json.dumps(config).encode(), WEIGHTS: save({"fc.weight": weights})}


class Handler(http.server.BaseHTTPRequestHandler):
    """Redirects as the hub does, to a storage server whose ETag is not the file's SHA-256."""

    def do_GET(self):
        server = self.server
        server.tokens.append(self.headers["Authorization"])
        name = self.path.removeprefix("/moved").removeprefix("/")
        whole = server.files.get(name)
        if whole is None:
            self.send_error(server.refusal)
        elif self.path.startswith("/moved/"):
            self.send_file(whole, server.faults[name].pop(0) if server.faults[name] else None)
        else:
            digest = hashlib.sha256(whole) if name == WEIGHTS else git_hash(whole)
            linked = {"X-Linked-Size": len(whole), "X-Linked-ETag": f'"{digest.hexdigest()}"'}
            self.answer(302, {"Location": f"/moved/{name}", "Content-Length": 0} | linked)

    def send_file(self, whole, fault):
        server = self.server
        if fault in (429, 503):
            self.answer(fault, {"Content-Length": 0} | ({"Retry-After": 2} if fault == 429 else {}))
            return
        tag = etag(whole)
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == tag else 0
        server.starts.append(start)
        headers = {"ETag": tag, "Content-Length": len(whole) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(whole) - 1}/{len(whole)}"
        self.answer(206 if start else 200, headers)
        body = whole[start:][: server.piece]
        if fault == "wrong":
            body = body[:-5] + bytes([body[-5] ^ 1]) + body[-4:]
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 3] if fault in ("cut", "stall") else body)
            if fault == "stall":
                self.rfile.read()
        server.released.wait()

    def do_CONNECT(self):
        self.send_error(403)

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


def cifar_archive(seed):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in [f"data_batch_{number}" for number in range(1, 6)] + ["test_batch"]:
            rows = b"".join(
                bytes([label]) + random.Random(f"{seed}{name}{label}").randbytes(3072)
                for label in range(10)
            )
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = len(rows)
            archive.addfile(member, io.BytesIO(rows))
    return packed.getvalue()


@pytest.fixture
def server(tmp_path):
    made = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    made.files, made.starts, made.piece = {CIFAR: cifar_archive(1)} | hub_files(), [], None
    made.faults, made.tokens, made.refusal = collections.defaultdict(list), [], 404
    made.model = tmp_path / "cache/hub/a/b/main"
    made.released = threading.Event()
    made.released.set()
    made.cached = tmp_path / "cache/data/cifar10" / CIFAR
    address = f"http://127.0.0.1:{made.server_port}"
    variables = {"RESIDUA_MIRROR": address, "HF_ENDPOINT": address, "no_proxy": "127.0.0.1"}
    variables |= {"RESIDUA_CACHE": "cache", "HF_HOME": str(tmp_path / "hf")}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}

    def start(arguments, **more):
        return subprocess.Popen(
            [PROGRAMS / "residua", *arguments.split()],
            cwd=tmp_path,
            env=inherited | variables | more,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(arguments, code=0, **more):
        process = start(arguments, **more)
        output = process.communicate()[0]
        assert process.returncode == code, output
        return output

    made.start, made.run = start, run
    threading.Thread(target=made.serve_forever, daemon=True).start()
    yield made
    made.released.set()
    made.shutdown()
    made.server_close()


def test_it_goes_on_after_each_break_and_then_needs_no_network(server):
    server.piece = 50_000
    assert "is not the published file" in server.run("fetch cifar10")
    assert server.starts == [0, 50_000, 100_000, 150_000]
    assert server.cached.read_bytes() == server.files[CIFAR]
    server.shutdown()
    server.server_close()
    for recipe in ["cifar10", "cifar10-kfac"]:
        assert "50 training images" in server.run(
            f"train --config {recipe} --batch-size 8 --steps 1"
        )
    assert "Run residua fetch fashion-mnist" in server.run("train --data fashion-mnist", 1)


@pytest.mark.parametrize("changed", [False, True])
def test_a_killed_download_is_resumed_unless_the_file_has_changed(changed, server):
    server.piece = 50_000
    server.released.clear()
    process = server.start("fetch cifar10")
    while sum(part.stat().st_size for part in server.cached.parent.glob("*.part")) < server.piece:
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert not server.cached.exists()
    server.piece = None
    server.released.set()
    if changed:
        server.files[CIFAR] = cifar_archive(2)
    for twin in [server.start("fetch cifar10") for _ in range(3)]:
        twin.communicate()
        assert twin.returncode == 0
    assert server.starts == [0, 0 if changed else 50_000]
    assert server.cached.read_bytes() == server.files[CIFAR]


def test_damage_is_not_kept(server):
    good = server.files[CIFAR]
    for bad in [b"<html>Sign in</html>", good[:9000] + b"x" + good[9001:], good[:-9]]:
        server.files[CIFAR] = bad
        assert "arrived damaged" in server.run("fetch cifar10", 3)
        assert [file.name for file in server.cached.parent.iterdir()] == [".lock"]


@pytest.mark.parametrize("round_", range(2))
def test_eight_at_once_without_locks_leave_one_right_file(round_, no_locks, server):
    # Each first request meets a fault, and so do some of the second.
    faults = ["stall", "cut", 429, 503, "cut", "stall", 429, "cut", "wrong", "cut", 429]
    server.faults[WEIGHTS] = faults if round_ == 0 else ["wrong", *faults[:7]]
    variables = {"LD_PRELOAD": str(no_locks), "HF_HUB_DOWNLOAD_TIMEOUT": "1"}
    for process in [server.start("fetch hf:a/b", **variables) for _ in range(8)]:
        output = process.communicate()[0]
        assert process.returncode == 0, output
    names = sorted(file.name for file in server.model.iterdir())
    assert names == [".lock", "config.json", "model.safetensors"]
    assert (server.model / "model.safetensors").read_bytes() == server.files[WEIGHTS]


def leave_part(server, name, minutes_ago=0):
    """Leaves the start of the archive, as a download that was killed does."""
    whole = server.files[CIFAR]
    part = server.cached.with_name(f"{CIFAR}.{name}.part")
    part.parent.mkdir(parents=True, exist_ok=True)
    part.write_bytes(whole[:1000])
    part.with_suffix(".part.version").write_text(etag(whole))
    os.utime(part, (time.time() - 60 * minutes_ago,) * 2)
    return part


@pytest.mark.parametrize("found", ["nothing", "part", "damaged file"])
def test_another_process_may_finish_first_at_any_step(found, no_locks, pause_at_step, server):
    for step in itertools.count(1):
        server.cached.parent.mkdir(parents=True)
        if found == "part":
            leave_part(server, "killed")
        if found == "damaged file":
            server.cached.write_bytes(server.files[CIFAR][:-9])
        slower = server.start(
            "fetch cifar10", LD_PRELOAD=f"{no_locks}:{pause_at_step}", PAUSE_AT_STEP=str(step)
        )
        change = os.waitid(os.P_PID, slower.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        paused = change.si_code == os.CLD_STOPPED
        try:
            server.run("fetch cifar10")
        finally:
            slower.send_signal(signal.SIGCONT)
        output = slower.communicate()[0]
        assert slower.returncode == 0, f"step {step}: {output}"
        assert sorted(file.name for file in server.cached.parent.iterdir()) == [".lock", CIFAR]
        assert server.cached.read_bytes() == server.files[CIFAR]
        if not paused:
            break
        shutil.rmtree(server.cached.parent)
    assert step > 20


def test_only_parts_that_have_long_stood_still_are_deleted(server):
    old, recent = leave_part(server, "old", 11), leave_part(server, "recent", 9)
    del server.files[CIFAR]
    assert "answers 404" in server.run("fetch cifar10", 3)
    assert recent.exists()
    assert not list(old.parent.glob(f"{old.name}*"))


def test_one_process_outlasts_every_fault(server):
    server.faults = collections.defaultdict(list, {CONFIG: ["wrong"]})
    server.faults[WEIGHTS] = [503, 429, "stall", "cut", "wrong"]
    output = server.run("fetch hf:a/b", HF_HUB_DOWNLOAD_TIMEOUT="1")
    assert "answers 503. Trying again in 1 s" in output
    assert "answers 429. Trying again in 2 s" in output
    assert not server.faults[WEIGHTS]
    for name in [CONFIG, WEIGHTS]:
        assert (server.model / name.split("/")[-1]).read_bytes() == server.files[name]


def test_a_cached_file_with_trailing_bytes_is_replaced(server):
    server.run("fetch hf:a/b")
    with (server.model / "model.safetensors").open("ab") as file:
        file.write(b"twice")
    assert "5 bytes follow the last tensor" in server.run("fetch hf:a/b")
    assert (server.model / "model.safetensors").read_bytes() == server.files[WEIGHTS]


def test_the_hubs_token_offline_switch_and_revisions(server, tmp_path):
    for variables in [{"HF_HUB_OFFLINE": "Yes"}, {"TRANSFORMERS_OFFLINE": "true"}]:
        assert "is not in the cache" in server.run("fetch hf:a/b", 1, **variables)
    assert not server.tokens
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text("saved\n")
    for variables, header in [
        ({"HF_HUB_OFFLINE": "0"}, "Bearer saved"),
        ({"HF_TOKEN": "given"}, "Bearer given"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ]:
        server.run("fetch hf:no/such", 3, **variables)
        assert server.tokens[-1] == header
    server.files = {
        name.replace("main", "refs%2Fpr%2F1"): text for name, text in hub_files().items()
    }
    server.run("fetch hf:a/b@refs/pr/1")


def test_the_hubs_own_cache_serves_offline(server, tmp_path):
    folder = tmp_path / "hf/hub" / repo_folder_name(repo_id="a/b", repo_type="model")
    snapshot = folder / "snapshots" / ("c" * 40)
    snapshot.mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(snapshot.name)
    for name, contents in hub_files().items():
        (snapshot / name.split("/")[-1]).write_bytes(contents)
    assert try_to_load_from_cache("a/b", "config.json", cache_dir=folder.parent)
    for name in ["hf:a/b", f"hf:a/b@{snapshot.name}"]:
        server.run(f"fetch {name}", HF_HUB_OFFLINE="1")
    assert (server.model / "model.safetensors").read_bytes() == server.files[WEIGHTS]


def test_a_refusal_is_not_blamed_on_the_name(server):
    server.refusal = 403
    assert "A proxy may forbid" in server.run("fetch hf:no/such", 3)
    # The server plays the proxy too, and refuses the tunnel to itself.
    address = f"127.0.0.1:{server.server_port}"
    variables = {"HF_ENDPOINT": f"https://{address}", "https_proxy": f"http://{address}"}
    variables |= {"no_proxy": "", "NO_PROXY": ""}
    assert "the proxy answers 403" in server.run("fetch hf:a/b", 1, **variables)


def test_fashion_mnist_is_four_files(server):
    for split in ["train", "t10k"]:
        images = struct.pack(">4I", 0x803, 2, 3, 3) + bytes(18)
        labels = struct.pack(">2I", 0x801, 2) + b"\0\1"
        server.files[f"{split}-images-idx3-ubyte.gz"] = gzip.compress(images)
        server.files[f"{split}-labels-idx1-ubyte.gz"] = gzip.compress(labels)
    assert "IDX" in server.run("data check fashion-mnist")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"architecture": "resnet50t", "num_classes": 2}, 'architecture is "resnet50t"'),
        ({"architecture": "resnet50", "num_classes": 2, "model_args": {"a": 1}}, "model_args"),
        ({"model_type": "vit"}, 'model_type is "vit"'),
        ({"model_type": "resnet", "hidden_act": "gelu"}, "hidden_act"),
        ([1], "not those of a timm or Transformers classifier"),
    ],
)
def test_an_unknown_variant_is_refused_before_its_weights(config, words, server):
    server.files["a/b/resolve/main/config.json"] = json.dumps(config).encode()
    assert words in server.run("fetch hf:a/b", 3)


def test_bad_names(server):
    assert "answers 404" in server.run("fetch hf:no/such", 3)
    for name in ["hf:../x", "hf:a", "hf:a/b@../c", "cifar"]:
        assert "such as hf:timm" in server.run(f"fetch {name}", 2)
