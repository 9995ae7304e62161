#!/usr/bin/env python3
"""Fine-tune a pretrained timm model as a plain script would, and print the result as one JSON line.

It has a random head, AdamW at 1e-3 with a cosine decay, batches of 32, random crops and flips, and
a validation after each epoch. The clock starts after the imports, and stops before the test split.
"""

import argparse
import csv
import json
import pathlib
import time
from collections.abc import Callable

import timm
import torch
from PIL import Image
from sklearn import metrics
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

BATCH_SIZE = 32
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "classify": functional.cross_entropy,
    "multilabel": functional.binary_cross_entropy_with_logits,
    "regression": functional.mse_loss,
}


class Images(Dataset):  # type: ignore[misc]
    def __init__(
        self, paths: list[str], targets: Tensor, transform: Callable[[Image.Image], Tensor]
    ) -> None:
        self.paths, self.targets, self.transform = paths, targets, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), self.targets[index]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=pathlib.Path, required=True, help="a CSV of path and split")
    parser.add_argument("--task", choices=LOSSES, required=True)
    parser.add_argument("--label-column", required=True)
    for flag in ("--image-size", "--epochs", "--seed"):
        parser.add_argument(flag, type=int, required=True)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--workers", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    began = time.perf_counter()
    torch.manual_seed(flags.seed)
    with flags.data.open() as file:
        rows = list(csv.DictReader(file))
    columns = flags.label_column.split(",")
    if flags.task == "classify":
        names = sorted({row[columns[0]] for row in rows})
        targets = torch.tensor([names.index(row[columns[0]]) for row in rows])
    else:
        names = columns
        targets = torch.tensor([[float(row[column]) for column in columns] for row in rows])
    deviation = 1.0
    if flags.task == "regression":
        known = targets[[row["split"] == "train" for row in rows]]
        deviation = float(known.std())
        targets = (targets - known.mean()) / deviation

    model = timm.create_model(flags.model, pretrained=True, num_classes=len(names))
    model = model.to(memory_format=torch.channels_last)
    config = timm.data.resolve_data_config({"img_size": flags.image_size}, model=model)
    plain = timm.data.create_transform(**config)
    augmenting = transforms.Compose(
        [
            transforms.RandomResizedCrop(flags.image_size, (0.35, 1)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )

    def loader_of(split: str) -> DataLoader:
        chosen = [i for i, row in enumerate(rows) if row["split"] == split]
        paths = [rows[i]["path"] for i in chosen]
        trains = split == "train"
        images = Images(paths, targets[chosen], augmenting if trains else plain)
        return DataLoader(images, BATCH_SIZE, trains, drop_last=trains, num_workers=flags.workers)

    def score(loader: DataLoader) -> float:
        model.eval()
        with torch.inference_mode():
            outputs = torch.cat([model(images) for images, _ in loader])
        truth = loader.dataset.targets
        if flags.task == "classify":
            return float(metrics.accuracy_score(truth, outputs.argmax(1)))
        if flags.task == "multilabel":
            return float(metrics.average_precision_score(truth, outputs))
        return deviation * float(metrics.mean_absolute_error(truth, outputs))

    training, validation = loader_of("train"), loader_of("val")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, flags.epochs * len(training))
    curve = []
    for _ in range(flags.epochs):
        model.train()
        for images, wanted in training:
            optimizer.zero_grad()
            outputs = model(images.to(memory_format=torch.channels_last))
            torch.autograd.backward(LOSSES[flags.task](outputs, wanted))
            optimizer.step()
            schedule.step()
        curve.append({"score": score(validation), "seconds": time.perf_counter() - began})
    print(json.dumps({"curve": curve, "test": score(loader_of("test"))}))


if __name__ == "__main__":
    main()
