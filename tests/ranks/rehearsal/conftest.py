"""An installation of Residua whose CUDA module is the rehearsal, and real images to train on."""

import gzip
import json
import os
import pathlib
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from small_machine import SMALL_MACHINE

PROGRAMS = pathlib.Path(os.environ["RESIDUA_PROGRAMS"])
CHECKOUT = pathlib.Path(__file__).parents[3]
MODULE = PROGRAMS.parent / "rehearsal" / "libresidua_rehearsal.so"


def install(root):
    """Returns the folder of the stand-ins for the libraries that the module opens by name."""
    for folder in ["bin", "lib/residua", "share/residua/benchmarks", "nvidia"]:
        (root / folder).mkdir(parents=True)
    shutil.copy(PROGRAMS / "residua", root / "bin")
    shutil.copy(CHECKOUT / "benchmarks/gpu-check", root / "share/residua/benchmarks")
    built = PROGRAMS.parent / "lib"
    for file in [*built.glob("*.so*"), *built.glob("residua/*.so")]:
        (root / "lib" / file.relative_to(built)).symlink_to(MODULE if "cuda" in file.name else file)
    major = int(next(built.glob("residua/libresidua-cuda*.so")).stem[-2:])
    for name in [
        "nccl.so.2",
        f"nvjpeg.so.{major}",
        f"cublas.so.{major}",
        f"cusolver.so.{major - 1}",
    ]:
        (root / "nvidia" / f"lib{name}").symlink_to(MODULE)
    return root / "nvidia"


def write_photos(folder):
    """Fashion-MNIST's pictures as colour JPEGs of several sizes, with a few odd files."""
    sample = CHECKOUT / "data/fashion-mnist-sample"
    images = gzip.decompress(next(sample.glob("train-images*")).read_bytes())[16:]
    labels = gzip.decompress(next(sample.glob("train-labels*")).read_bytes())[8:]
    pictures = np.frombuffer(images, "u1").reshape(-1, 28, 28)
    for number, index in enumerate(
        [i for i, label in enumerate(labels) if label in (1, 7, 8)][:72]
    ):
        grey = pictures[index]
        image = Image.fromarray(np.dstack([grey, np.roll(grey, 2, 0), 255 - grey]))
        image = image.resize((28 + number % 3, 28 + number % 4))
        file = folder / ("train" if number < 64 else "val") / str(labels[index]) / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        comment = "bad for nvJPEG" if number == 3 else ""
        file = file.with_suffix(".png") if number == 5 else file
        image.save(file, quality=92, progressive=number % 9 == 0, comment=comment)


class Run:
    def __init__(self, folder, done):
        self.folder, self.code = folder, done.returncode
        self.out, self.err = done.stdout, done.stderr.replace("\0", "\n")

    def result(self):
        assert self.code == 0, self.out + self.err
        return json.loads((self.folder / "result.json").read_text())

    def error(self, code=1):
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.code, len(errors)) == (code, 1), self.out + self.err
        return errors[0]

    def warnings(self):
        return [line for line in self.err.splitlines() if line.startswith("warning: ")]

    def losses(self):
        self.result()
        lines = (self.folder / "run/metrics.jsonl").read_text().splitlines()
        return np.array([json.loads(line)["train_loss"] for line in lines])

    def weights(self):
        return (self.folder / "run/model.safetensors").read_bytes()

    def checkpoints(self):
        return sorted(self.folder.glob("run/checkpoints/*"))

    def traces(self):
        return [file.read_text().splitlines() for file in self.folder.glob("trace.*")]


class Rehearsal:
    module = MODULE
    # An epoch is one step here, so that metrics.jsonl has each step's loss. At half its side every
    # picture is smaller than the input, so the host decodes it at full size too, as nvJPEG does.
    tiny = "--model resnet20 --image-size 16 --global-batch-size 8 --steps-per-epoch 1"
    # Otherwise so small a set is decoded once, by the host, and kept on the GPU.
    tiny += " --ram-cache 0"

    def __init__(self, root):
        self.root = root
        self.runs = 0
        self.program = root / "bin/residua"
        self.photos = root / "photos"
        self.cudnn_folder = os.environ["RESIDUA_CUDNN_FOLDER"]
        self.stand_ins = install(root)
        write_photos(self.photos)

    def start(self, command, variables=None, **controls):
        """Each keyword is one of the controls in rehearsal/controls.h."""
        self.runs += 1
        folder = self.root / str(self.runs)
        folder.mkdir()
        environment = os.environ | {
            "LD_LIBRARY_PATH": f"{self.stand_ins}:{self.cudnn_folder}",
            "RESIDUA_CACHE": self.root / "cache",
            "REHEARSAL_TRACE": folder / "trace",
            "TMPDIR": self.root,
            **SMALL_MACHINE,
        }
        environment |= {f"REHEARSAL_{name.upper()}": value for name, value in controls.items()}
        environment = {
            name: str(value) for name, value in (environment | (variables or {})).items()
        }
        command = list(map(str, command))
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
        return Run(folder, done)

    def run(self, arguments, ranks=1, variables=None, program=None, **controls):
        launch = [self.program, "launch", "-np", ranks] if ranks > 1 else []
        command = [*launch, program or self.program, *arguments.split(), "--json", "result.json"]
        return self.start(command, variables, **controls)

    def train(self, flags="", ranks=1, variables=None, **controls):
        common = (
            f"--data {self.photos} --device cuda --epochs 6 --lr 0.01 --eval-every 100 --out run"
        )
        return self.run(f"train {self.tiny} {common} {flags}", ranks, variables, **controls)


@pytest.fixture(scope="session")
def rehearsal(tmp_path_factory):
    return Rehearsal(tmp_path_factory.mktemp("rehearsal"))
