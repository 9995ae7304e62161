"""Downloading, from a server on loopback that misbehaves."""

import gzip
import http.server
import io
import json
import os
import random
import struct
import subprocess
import tarfile
import threading
import time
import zlib

import pytest
from conftest import PROGRAMS

CIFAR = "cifar-10-binary.tar.gz"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if not self.path.startswith("/moved/"):
            self.answer(302, {"Location": f"/moved{self.path}", "Content-Length": 0})
            return
        whole = server.files.get(self.path.removeprefix("/moved/"))
        if whole is None:
            self.send_error(404)
            return
        tag = f'"{zlib.crc32(whole)}"'
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == tag else 0
        server.starts.append(start)
        headers = {"ETag": tag, "Content-Length": len(whole) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(whole) - 1}/{len(whole)}"
        self.answer(206 if start else 200, headers)
        self.wfile.write(whole[start:][: server.piece])
        server.released.wait()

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
    made.files, made.starts, made.piece = {CIFAR: cifar_archive(1)}, [], None
    made.released = threading.Event()
    made.released.set()
    made.cached = tmp_path / "cache/data/cifar10" / CIFAR
    address = f"http://127.0.0.1:{made.server_port}"
    variables = {"RESIDUA_MIRROR": address, "HF_ENDPOINT": address, "no_proxy": "127.0.0.1"}

    def start(arguments):
        return subprocess.Popen(
            [PROGRAMS / "residua", *arguments.split()],
            cwd=tmp_path,
            env=os.environ | variables | {"RESIDUA_CACHE": "cache"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(arguments, code=0):
        process = start(arguments)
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
    server.run("fetch cifar10")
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
    part = server.cached.with_name(CIFAR + ".part")
    while not part.exists() or part.stat().st_size < server.piece:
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
        ({"architecture": "resnet50d", "num_classes": 2}, 'architecture is "resnet50d"'),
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
