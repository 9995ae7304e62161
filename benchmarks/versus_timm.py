#!/usr/bin/env python3
"""Compare the fine-tune recipe with timm_fine_tune.py, in alternating runs on real images.

Start it through `benchmarks/run fine-tune`. Keep the machine idle. Both sides get the same splits.
The time to a score is read on the validation split, and the test split is scored once, at the end.
"""

import argparse
import csv
import json
import os
import pathlib
import random
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass

HERE = pathlib.Path(__file__).resolve().parent
RESIDUA = str(HERE.parent / "build" / "bin" / "residua")
PYTORCH = HERE.parent / ".deps" / "pytorch"
METRICS = {"classify": "top1", "multilabel": "mean_average_precision", "regression": "mae"}
STRESSES = "miner,rust,phoma,cercospora"

Row = dict[str, str]


@dataclass(frozen=True)
class Case:
    table: str
    task: str
    columns: str
    image_size: int
    epochs: int

    def flags(self, tables: pathlib.Path) -> list[str]:
        data = str(tables / f"{self.table}.csv")
        return ["--data", data, "--task", self.task, "--label-column", self.columns]


CASES = {
    "symptoms": Case("symptoms", "classify", "label", 64, 5),
    "stresses": Case("leaves", "multilabel", STRESSES, 96, 5),
    "severity": Case("leaves", "regression", "severity", 96, 5),
    "photos-3": Case("photos", "classify", "label", 224, 3),
    "photos-10": Case("photos", "classify", "label", 224, 10),
}


@dataclass(frozen=True)
class Run:
    # These have an entry for each epoch's validation.
    scores: list[float]
    seconds: list[float]
    test: float


def in_class_folders(folder: pathlib.Path, split: str) -> list[Row]:
    files = sorted(folder.glob("*/*.jpg"))
    return [{"path": str(file), "split": split, "label": file.parent.name} for file in files]


def symptom_rows(lara: pathlib.Path) -> list[Row]:
    splits = ("train", "val", "test")
    return [row for split in splits for row in in_class_folders(lara / "symptom" / split, split)]


def leaf_rows(lara: pathlib.Path) -> list[Row]:
    """The set has no splits of whole leaves, so it gets 70%, 15% and 15% at random."""
    with (lara / "dataset.csv").open() as file:
        leaves = list(csv.DictReader(file))
    random.Random(0).shuffle(leaves)
    splits = 14 * ["train"] + 3 * ["val"] + 3 * ["test"]
    return [
        {"path": str(lara / "leaf" / f"{leaf['id']}.jpg"), "split": splits[i % len(splits)]}
        | {column: leaf[column] for column in [*STRESSES.split(","), "severity"]}
        for i, leaf in enumerate(leaves)
    ]


def photo_rows(photos: pathlib.Path) -> list[Row]:
    """Each class gives 50 training and 40 validation photos. The set's own val is the test."""
    pool = in_class_folders(photos / "train", "")
    random.Random(0).shuffle(pool)
    rows = in_class_folders(photos / "val", "test")
    for label in sorted({row["label"] for row in pool}):
        of_class = [row for row in pool if row["label"] == label][:90]
        rows += [row | {"split": "train" if i < 50 else "val"} for i, row in enumerate(of_class)]
    return rows


def write_tables(folder: pathlib.Path, lara: pathlib.Path, photos: pathlib.Path) -> None:
    tables = {"symptoms": symptom_rows(lara), "leaves": leaf_rows(lara)}
    for name, rows in (tables | {"photos": photo_rows(photos)}).items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


def run_timm(case: Case, tables: pathlib.Path, sizes: list[str]) -> Run:
    script = [str(PYTORCH / "bin" / "python"), str(HERE / "timm_fine_tune.py")]
    # The system's allocator slows PyTorch by a third, and beating that would prove nothing.
    tuned = os.environ | {"LD_PRELOAD": str(PYTORCH / "lib" / "libtcmalloc_minimal.so")}
    result = json.loads(subprocess.check_output([*script, *case.flags(tables), *sizes], env=tuned))
    scores, seconds = ([point[key] for point in result["curve"]] for key in ("score", "seconds"))
    return Run(scores, seconds, result["test"])


def run_residua(case: Case, tables: pathlib.Path, sizes: list[str]) -> Run:
    """The clock runs from the program's start to each epoch's line."""
    metric = METRICS[case.task]
    with tempfile.TemporaryDirectory() as folder:
        out = pathlib.Path(folder)
        command = [RESIDUA, "train", "--config", "fine-tune", *case.flags(tables), *sizes]
        began = time.perf_counter()
        with subprocess.Popen([*command, "--out", folder], stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            lines = process.stdout
            seconds = [time.perf_counter() - began for line in lines if line.startswith(b"epoch")]
        epochs = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        scoring = [RESIDUA, "eval", "--weights", str(out / "model.safetensors"), "--split", "test"]
        test = subprocess.run(
            [*scoring, *case.flags(tables), "--json", "-"], capture_output=True, check=True
        )
        scores = [epoch["metrics"][metric] for epoch in epochs]
        return Run(scores, seconds, json.loads(test.stdout)["metrics"][metric])


def mean_of(runs: list[Run]) -> Run:
    def by_epoch(lists: list[list[float]]) -> list[float]:
        return [statistics.mean(values) for values in zip(*lists, strict=True)]

    scores, seconds = by_epoch([r.scores for r in runs]), by_epoch([r.seconds for r in runs])
    return Run(scores, seconds, statistics.mean(run.test for run in runs))


def summary(case: Case, ours: list[Run], theirs: list[Run]) -> str:
    """Compare the curves' means over the seeds, which one lucky epoch cannot flatter."""
    own, peer = mean_of(ours), mean_of(theirs)
    sign = -1 if case.task == "regression" else 1
    enough = [sign * score >= sign * peer.scores[-1] for score in own.scores]
    reached = "never reaches its final validation score"
    if any(enough):
        seconds = own.seconds[enough.index(True)]
        reached = f"reaches its final validation score in {seconds / peer.seconds[-1]:.2f} of that"
    tests = [
        f"{mean_of(runs).test:.4f} ± {statistics.pstdev(run.test for run in runs):.4f}"
        for runs in (ours, theirs)
    ]
    return (
        f"test {METRICS[case.task]} {tests[0]} against timm's {tests[1]}; "
        f"takes {own.seconds[-1]:.1f} s against {peer.seconds[-1]:.1f} s, and {reached}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder_help = "the classification/dataset folder of github.com/esgario/lara2018"
    parser.add_argument("--lara", type=pathlib.Path, required=True, help=folder_help)
    folder_help = "a folder with train and val, each with class folders of JPEGs"
    parser.add_argument("--photos", type=pathlib.Path, required=True, help=folder_help)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    subprocess.run([RESIDUA, "fetch", "hf:timm/resnet18.a1_in1k"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        tables = pathlib.Path(folder)
        write_tables(tables, flags.lara.resolve(), flags.photos.resolve())
        for name in flags.cases:
            case = CASES[name]
            ours, theirs = [], []
            for seed in range(1, flags.seeds + 1):
                sizes = ["--image-size", str(case.image_size), "--epochs", str(case.epochs)]
                theirs.append(run_timm(case, tables, [*sizes, "--seed", str(seed)]))
                ours.append(run_residua(case, tables, [*sizes, "--seed", str(seed)]))
                print(f"  timm    {theirs[-1]}\n  residua {ours[-1]}", flush=True)
            print(f"{name}: {summary(case, ours, theirs)}", flush=True)


if __name__ == "__main__":
    main()
