"""Runs Residua under the mpirun that is on PATH."""

import contextlib
import json
import os
import pathlib
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image
from small_machine import SMALL_MACHINE

PROGRAMS = pathlib.Path(os.environ["RESIDUA_PROGRAMS"])


class Job:
    def __init__(self, command, folder, variables):
        self.folder = folder
        self.mark = f"RESIDUA_TEST_JOB={folder}"
        self.out, self.err = folder / "out.log", folder / "err.log"
        environment = os.environ | variables
        environment |= {"RESIDUA_TEST_JOB": str(folder), "RESIDUA_CACHE": str(folder / "cache")}
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    def processes(self):
        """Each live process that this test started, with its variables."""
        for entry in pathlib.Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                variables = (entry / "environ").read_bytes().decode(errors="replace").split("\0")
                if self.mark in variables:
                    yield int(entry.name), variables

    def rank(self, number):
        names = {f"OMPI_COMM_WORLD_RANK={number}", f"PMI_RANK={number}"}
        return next((pid for pid, variables in self.processes() if names & set(variables)), None)

    def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert self.process.poll() is None, self.err.read_text()
            assert time.monotonic() < deadline, self.err.read_text()
            time.sleep(0.002)
        return found

    def until_training(self):
        self.until(lambda: "output " in self.out.read_text())

    def finish(self, seconds=200):
        return self.process.wait(seconds)

    def errors(self):
        # A bare mpiexec passes on the NUL that ends its banners.
        lines = self.err.read_text().replace("\0", "\n").splitlines()
        return [line for line in lines if line.startswith("error: ")]

    def result(self, code=0):
        assert self.finish() == code, self.err.read_text()
        return json.loads((self.folder / "result.json").read_text())

    def leftovers(self):
        deadline = time.monotonic() + 5
        while list(self.processes()) and time.monotonic() < deadline:
            time.sleep(0.1)
        return [pid for pid, _ in self.processes()]


class Cluster:
    program = PROGRAMS / "residua"
    small = "--data data --image-size 12 --device cpu --threads 1 --json result.json"

    def __init__(self, folder):
        self.folder = folder
        self.jobs = []
        self.variables = dict(SMALL_MACHINE)
        generator = np.random.default_rng(1)
        for split, count in [("train", 48), ("val", 3)]:
            for number in range(count):
                file = folder / "data" / split / "abc"[number % 3] / f"{number}.png"
                file.parent.mkdir(parents=True, exist_ok=True)
                pixels = generator.integers(128, size=(14, 14, 3), dtype="u1")
                pixels[..., number % 3] += 100
                Image.fromarray(pixels).save(file)

    def start(self, *command):
        self.jobs.append(Job(command, self.folder, self.variables))
        return self.jobs[-1]

    def launch(self, flags, arguments):
        return self.start(self.program, "launch", *flags.split(), *arguments.split())

    def train(self, ranks, flags):
        return self.launch(f"-np {ranks}", f"train {self.small} {flags}")

    def script(self, name, text):
        file = self.folder / name
        file.write_text(f"#!/usr/bin/env bash\n{text}\n")
        file.chmod(0o755)
        return file

    def before_rank(self, number, action):
        """A stand-in for the program, in which one rank first does something else."""
        test = f"${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}} == {number}"
        return self.script(
            "wrapper", f'if [[ {test} ]]; then {action}; fi\nexec "{self.program}" "$@"'
        )


@pytest.fixture
def cluster(tmp_path):
    made = Cluster(tmp_path)
    yield made
    for job in made.jobs[-1:]:
        for pid, _ in job.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class TwoHosts:
    """Network namespaces with names of their own, joined by one link."""

    names = ("alpha", "beta")

    def __init__(self, cluster):
        self.spaces = {name: f"residua-{os.getpid()}-{name}" for name in self.names}
        hosts = cluster.folder / "hosts"
        hosts.write_text("127.0.0.1 localhost\n10.231.0.1 alpha\n10.231.0.2 beta\n")
        self.shell = cluster.script(
            "remote-shell",
            "while [[ $1 == -* ]]; do shift; done\nhost=$1\nshift\n"
            f'exec ip netns exec "residua-{os.getpid()}-$host" unshare --uts --ipc --mount bash -c '
            f'"hostname $host && mount --bind {hosts} /etc/hosts && $*"',
        )
        # Or the two would find each other through shared memory.
        cluster.variables |= {
            "UCX_TLS": "tcp,self",
            "FI_PROVIDER": "tcp",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "tcp,self",
        }
        # Open MPI cannot see that these hosts share their cores, and its ranks would spin.
        cluster.variables["OMPI_MCA_mpi_yield_when_idle"] = "1"
        self.cluster = cluster

    def connect(self):
        alpha, beta = self.spaces.values()
        commands = [f"netns add {alpha}", f"netns add {beta}"]
        commands.append(f"link add wire netns {alpha} type veth peer name wire netns {beta}")
        for number, space in enumerate([alpha, beta], 1):
            commands.append(f"-n {space} address add 10.231.0.{number}/24 dev wire")
            commands += [f"-n {space} link set {link} up" for link in ["wire", "lo"]]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True, capture_output=True)

    def wait_for_carrier(self):
        for space in self.spaces.values():
            while b"state UP" not in subprocess.check_output(
                ["ip", "-n", space, "link", "show", "wire"]
            ):
                time.sleep(0.05)

    def cut_command(self):
        return f"ip -n {self.spaces['beta']} link set wire down"

    def launch(self, arguments, program="residua"):
        flags = f"-H alpha:1,beta:1 --remote-shell {self.shell}"
        return self.cluster.start(
            self.shell, "alpha", f"exec {self.cluster.program} launch {flags} {program} {arguments}"
        )


@pytest.fixture
def two_hosts(cluster):
    hosts = TwoHosts(cluster)
    try:
        hosts.connect()
    except (subprocess.CalledProcessError, FileNotFoundError):
        pytest.skip("network namespaces need root and iproute2")
    hosts.wait_for_carrier()
    yield hosts
    for space in hosts.spaces.values():
        subprocess.run(["ip", "netns", "delete", space], check=True)
