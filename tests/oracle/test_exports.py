"""ONNX Runtime, TensorBoard and a CSV reader take what Residua writes."""

import csv
import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import PROGRAMS
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

CLASSES = ["+1", "-b", '=SUM(1,"2")', "@d"]
TRAINING = "train --data data --image-size 32 --batch-size 4 --augment none --out run"


@pytest.fixture
def pixels(tmp_path):
    images = np.random.default_rng(1).integers(256, size=(8, 32, 32, 3), dtype="u1")
    for number, image in enumerate(images):
        folder = tmp_path / "data" / CLASSES[number // 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    return images


MODELS = "resnet20 resnet20_v2 resnet18 resnet50 resnext50 tf_resnet20_v2 keras_resnet50 vgg11"
MODELS += " seresnext26d_32x4d densenet121 efficientnet_b0 mobilenetv2_050 mobilenetv3_small_100"
MODELS += " convnext_atto convnext_tiny googlenet"


@pytest.mark.parametrize("model", MODELS.split())
def test_onnx_runtime_gives_our_logits_at_any_batch_size(model, pixels, residua, tmp_path):
    residua(*TRAINING.split(), "--model", model, "--steps", 4, "--lr", 1e-4)
    residua("export", "--weights", "run", "--onnx", "model.onnx")
    predictions = residua("predict", "--weights", "run", "--logits", "data")["predictions"]
    ours = np.array([each["logits"] for each in predictions])

    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["residua.classes"]) == CLASSES
    card = json.loads(metadata["residua.preprocessing"])
    images = ((pixels / 255 - card["mean"]) / card["std"]).transpose(0, 3, 1, 2).astype("f4")
    for count in [1, 8]:
        (theirs,) = session.run(["logits"], {"images": images[:count]})
        assert np.abs(theirs - ours[:count]).max() < 1e-4 * np.abs(ours).max()


@pytest.mark.usefixtures("pixels")
def test_tensorboard_reads_a_resumed_runs_events(residua, tmp_path):
    flags = [*TRAINING.split(), "--val-data", "data", "--epochs", "3"]
    for _ in range(4):
        subprocess.run(
            [PROGRAMS / "residua", *flags, "--time-limit", "0"], cwd=tmp_path, check=False
        )
    # As if it had been killed before its last checkpoint, so that step 4 is trained twice.
    (tmp_path / "run/checkpoints/step-000000004.safetensors").unlink()
    result = residua(*flags)
    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    losses = events.Scalars("train/loss")
    assert [point.step for point in losses] == [1, 2, 3, 4, 5, 6]
    assert (losses[4].value + losses[5].value) / 2 == pytest.approx(result["train_loss"])
    assert [point.step for point in events.Scalars("val/top1")] == [2, 4, 6]
    assert events.Scalars("val/loss")[-1].value == pytest.approx(result["val_loss"])


@pytest.mark.usefixtures("pixels")
def test_csv_holds_the_json_and_no_formula(residua, tmp_path):
    def rows_of(name):
        with (tmp_path / name).open(newline="") as file:
            rows = list(csv.reader(file))
        assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)
        return rows

    residua(*TRAINING.split(), "--steps", 4)
    result = residua("predict", "--weights", "run", "--top-k", 9, "--csv", "top.csv", "data")
    matrix = np.zeros((4, 4), int)
    for number, (row, each) in enumerate(
        zip(rows_of("top.csv")[1:], result["predictions"], strict=True)
    ):
        assert row[1::3] == ["'" + guess["label"] for guess in each["top"]]
        chances = [float(cell) for cell in row[3::3]]
        assert chances == sorted(chances, reverse=True)
        assert sum(chances) == pytest.approx(1, abs=1e-5)
        matrix[number // 2, each["index"]] += 1

    scores = residua("eval", "--weights", "run", "--data", "data", "--csv", "confusion.csv")
    assert scores["confusion_matrix"] == matrix.tolist()
    assert [each["top1"] for each in scores["per_class"]] == (matrix.diagonal() / 2).tolist()
    assert [list(map(int, row[3:])) for row in rows_of("confusion.csv")[1:]] == matrix.tolist()
