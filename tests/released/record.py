"""Record what a release writes, for released_test.cpp: record.py BUILD FOLDER

BUILD is the release's build folder, and CXX names the compiler that built it. FOLDER must hold
data/, and gets the flags, JSON keys and exit codes of every command, half-finished runs with the
weights that they end at, and results of bench and diagnose. A recorded folder never changes again.
"""

import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

COMMANDS = "train bench verify eval predict export fetch monitor diagnose compare report launch"
DATA_COMMANDS = "check bench pack index preview"
SMALL = "--model resnet20 --image-size 8 --batch-size 4 --device cpu"
WEIGHTS = "--weights run/model.safetensors"
# Later ones use what earlier ones wrote.
CALLS = [
    f"train {SMALL} --data data --steps 2 --train-accuracy --target-accuracy 1 --out run",
    f"train {SMALL} --data data --time-limit 0 --out stopped",
    f"bench {SMALL} --steps 3 --profile",
    f"bench {SMALL} --steps 1 --data data --forward-only",
    f"bench {SMALL} --steps 1 --repeat 2",
    "bench --allreduce --steps 1 --device cpu",
    "verify --device cpu",
    f"eval {WEIGHTS} --data data",
    f"predict {WEIGHTS} --top-k 2 --logits data/val/dark",
    f"export {WEIGHTS} --onnx model.onnx",
    "compare bench.json bench.json",
    "data check data",
    "data bench data --steps 1 --batch-size 4 --image-size 8",
    "data pack data --out records",
    "data index records",
    "data preview data --batch-size 4",
    "diagnose --from diagnosis",
    "train --lr fast",
    "train --data missing",
    f"train {SMALL} --data data --lr 1e30 --no-save",
]
LENGTH = "epochs=4 batch-size=4 image-size=8 deterministic=true"
# These train a tiny network through the library, since a built-in one's state takes megabytes.
LIBRARY_RUNS = {
    "sgd-mixup": "mixup=0.4 nesterov=true schedule=step device=cpu",
    "adam-ema-fp16": "optimizer=adam ema=0.9 precision=fp16 schedule=one-cycle device=reference",
    "kfac": "optimizer=kfac kfac-factor-interval=2 kfac-inverse-interval=4 device=cpu",
}
FINE_TUNE = "train --config fine-tune --weights start.safetensors --data data --epochs 4 "
FINE_TUNE += "--batch-size 4 --device cpu --deterministic"
PROGRAM = """
#include <residua/residua.h>
#include "tiny_network.h"
int main(int count, char** words) {
  residua::Settings settings;
  for (int i = 1; i < count; i += 2) settings[words[i]] = words[i + 1];
  residua::train(residua::testing::tiny_network, residua::Dataset::training("data"),
                 residua::Dataset::validation("data"), settings);
}
"""
EVERY_STEP = "--checkpoint-every 1 --keep-checkpoints 99"
HALFWAY = "step-000000006.safetensors"


def key_paths(value, path=""):
    """Yield "a.b" for each key, with "[]" for a list's items."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")


def keep_halfway(run, folder):
    """Copy the folder as it was in its second epoch, and the weights that it went on to."""
    (folder / run / "checkpoints").mkdir(parents=True)
    for file in [pathlib.Path(run, "config.yaml"), *pathlib.Path(run, "checkpoints").iterdir()]:
        if file.suffix != ".safetensors" or file.name == HALFWAY:
            shutil.copy(file, folder / file)
    first_epoch = pathlib.Path(run, "metrics.jsonl").read_text().splitlines(keepends=True)[0]
    (folder / run / "metrics.jsonl").write_text(first_epoch)
    shutil.copy(f"{run}/model.safetensors", folder / f"{run}.safetensors")


def main(build, folder):
    def residua(arguments):
        words = [build / "bin/residua", *arguments.split()]
        return subprocess.run(words, capture_output=True, text=True)

    shutil.copytree(folder / "data", "data")
    residua(f"bench {SMALL} --steps 20 --json bench.json")
    residua(f"diagnose {SMALL} --rounds 3 --out diagnosis")
    residua("train --model trivial --data data --image-size 8 --steps 2 --lr 0.01 --out start")
    shutil.copy("start/model.safetensors", "start.safetensors")
    shutil.copytree("diagnosis", folder / "diagnosis")
    for name in ("bench.json", "start.safetensors"):
        shutil.copy(name, folder)

    names = COMMANDS.split() + [f"data {name}" for name in DATA_COMMANDS.split()]
    listed = re.compile(r"^ {2,10}(?:-\w+, +)?(--?[a-z][a-z0-9-]*)(?=[ ,]|$)", re.MULTILINE)
    flags = {name: " ".join(listed.findall(residua(f"{name} --help").stdout)) for name in names}
    calls = []
    for call in CALLS:
        ran = residua(f"{call} --json -")
        keys = " ".join(sorted(set(key_paths(json.loads(ran.stdout or "{}")))))
        calls.append({"arguments": call, "exit_code": ran.returncode, "keys": keys})

    source = pathlib.Path(__file__).resolve().parent
    includes = [f"-I{source}", f"-I{build.parent}/include"]
    links = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib,--allow-shlib-undefined", "-lresidua"]
    compiler = [os.environ["CXX"], "-std=c++20", *includes, "-xc++", "-", "-o", "train", *links]
    subprocess.run(compiler, input=PROGRAM, text=True, check=True)
    runs = {run: f"{LENGTH} {settings}" for run, settings in LIBRARY_RUNS.items()}
    for run, settings in runs.items():
        words = re.split("[ =]", f"{settings} out={run} {EVERY_STEP.replace('--', '')}")
        subprocess.run(["./train", *words], check=True)
        keep_halfway(run, folder)
    residua(f"{FINE_TUNE} {EVERY_STEP} --out fine-tune").check_returncode()
    keep_halfway("fine-tune", folder)
    record = {"flags": flags, "calls": calls, "library_runs": runs, "fine_tune": FINE_TUNE}
    (folder / "interface.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    paths = [pathlib.Path(argument).resolve() for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory(prefix="release-") as scratch:
        os.chdir(scratch)
        main(*paths)
