"""Multi-label and regression against PyTorch, timm and ONNX Runtime, through the command line."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from conftest import PROGRAMS
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from test_pytorch import distance, normalized, random_model
from test_timm import SHARED, lively_model
from torch.nn import functional

NAMES = ["a", "b", "c"]
INPUT = ["--image-size", 64, "--crop-ratio", 1]


def write_table(folder, task):
    """Returns the pixels of eight images, and their targets with NaN for the missing ones."""
    generator = torch.Generator().manual_seed(1)
    pixels = torch.randint(256, (8, 64, 64, 3), dtype=torch.uint8, generator=generator)
    targets = torch.randn(8, 3, generator=generator, dtype=torch.float64)
    targets = (targets > 0).double() if task == "multilabel" else targets * 30 + 500
    targets[[0, 3, 4], [0, 2, 2]] = torch.nan
    lines = ["path,a,b,c"]
    for number, (image, row) in enumerate(zip(pixels, targets.tolist(), strict=True)):
        Image.fromarray(image.numpy()).save(folder / f"{number}.png")
        lines.append(",".join([f"{number}.png", *(f"{value:.17g}" for value in row)]))
    (folder / "table.csv").write_text("\n".join(lines))
    return pixels, targets


def start(residua, folder, task):
    """Writes the run `start`, which has a new head and no training. Returns its data's flags."""
    save_file(random_model("resnet18").state_dict(), folder / "weights")
    data = ["--data", "table.csv", "--task", task, "--label-column", "a,b,c", "--augment", "none"]
    still = "--model resnet18 --weights weights --head-init random --steps 1 --lr 0 --out start"
    residua("train", *data, *INPUT, *still.split())
    return data


def masked_loss(task, outputs, targets, smoothing=0.0, weights=(1, 1, 1)):
    known, weights = ~targets.isnan(), torch.tensor(weights, dtype=torch.float64)
    if task == "multilabel":
        soft = targets.nan_to_num() * (1 - smoothing) + smoothing / 2
        losses = functional.binary_cross_entropy_with_logits(
            outputs, soft, pos_weight=weights, reduction="none"
        )
    else:
        scaled = (targets - targets.nanmean(0)) / torch.tensor(np.nanstd(targets.numpy(), 0))
        losses = functional.mse_loss(outputs, scaled.nan_to_num(), reduction="none")
        losses = losses * weights / weights.mean()
    return (losses * known).mean()


@pytest.mark.parametrize(
    ("task", "smoothing", "weights"),
    [
        ("multilabel", 0, (1, 1, 1)),
        ("multilabel", 0.2, (3, 0.5, 1)),
        ("regression", 0, (1, 1, 1)),
        ("regression", 0, (3, 0.5, 1)),
    ],
)
def test_the_loss_and_its_gradient_are_pytorchs(task, smoothing, weights, residua, tmp_path):
    pixels, targets = write_table(tmp_path, task)
    data = start(residua, tmp_path, task)
    before = load_file(tmp_path / "start/model.safetensors")
    # One step of plain SGD at the rate 1 subtracts the gradient.
    step = "--steps 1 --lr 1 --momentum 0 --weight-decay 0 --clip-norm 0 --warmup-epochs 0"
    loss_flags = ["--label-smoothing", smoothing, "--class-weights", ",".join(map(str, weights))]
    result = residua("train", *data, "--weights", "start", *step.split(), *loss_flags, "--out", "1")
    after = load_file(tmp_path / "1/model.safetensors")

    model = timm.create_model("resnet18", num_classes=3)
    model.load_state_dict(before, strict=True)
    images = normalized(pixels, torch.float64)
    scored = masked_loss(task, model.double().eval()(images), targets)
    loss = masked_loss(task, model.train()(images), targets, smoothing, weights)
    loss.backward()
    assert result["train_loss"] == pytest.approx(loss.item(), rel=1e-5)
    for name, value in model.named_parameters():
        # Rounding moves a few of the body's values across a ReLU's kink.
        allowed = 1e-4 if name.startswith("fc") else 2e-2
        assert distance(before[name] - after[name], value.grad) < allowed, name
    evaluated = residua("eval", "--weights", "start", "--data", "table.csv")
    assert evaluated["val_loss"] == pytest.approx(scored.item(), rel=1e-5)


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_onnx_runtime_and_timm_give_our_predictions(task, residua, tmp_path):
    pixels, _ = write_table(tmp_path, task)
    start(residua, tmp_path, task)
    residua("export", "--weights", "start", "--onnx", "model.onnx")
    key, output = ("values", "values") if task == "regression" else ("probabilities", "logits")
    predictions = residua("predict", "--weights", "start", "--data", "table.csv")["predictions"]
    ours = torch.tensor([[each[key][name] for name in NAMES] for each in predictions])

    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    exported = torch.tensor(session.run([output], {"images": normalized(pixels).numpy()})[0])
    model = timm.create_model("resnet18", num_classes=3).eval()
    model.load_state_dict(load_file(tmp_path / "start/model.safetensors"), strict=True)
    direct = model(normalized(pixels)).detach()
    if task == "regression":
        with safe_open(tmp_path / "start/model.safetensors", "pt") as file:
            scales = json.loads(file.metadata()["residua.target_scales"])
        mean, std = (torch.tensor([scale[name] for scale in scales]) for name in ("mean", "std"))
        direct = mean + std * direct
    else:
        exported, direct = exported.sigmoid(), direct.sigmoid()
    assert distance(exported, ours) < 1e-5
    assert distance(direct, ours) < 1e-5


@pytest.mark.parametrize("name", ["resnet18d", "mobilenetv3_small_100", "convnext_atto"])
def test_embeddings_and_saliency_are_those_of_timms_features(name, residua, tmp_path):
    pixels = torch.randint(256, (1, 224, 224, 3), dtype=torch.uint8)
    Image.fromarray(pixels[0].numpy()).save(tmp_path / "image.png")
    model = lively_model(name)
    torch.optim.swa_utils.update_bn([normalized(pixels)], model)
    save_file(model.state_dict(), tmp_path / "weights")
    flags = ["--model", name, "--weights", "weights", "--crop-ratio", 1, "--saliency", "maps"]
    (prediction,) = residua("predict", *flags, "--embeddings", "e.npy", "image.png")["predictions"]

    with torch.no_grad():
        features = model.eval().forward_features(normalized(pixels))
        embedding = model.forward_head(features, pre_logits=True)
        places = features.permute(2, 3, 1, 0).flatten(0, 1)[..., None]
        heat = model.forward_head(places)[:, prediction["index"]].view(1, 1, 7, 7)
    assert distance(torch.tensor(np.load(tmp_path / "e.npy")), embedding) < 1e-4

    level = functional.interpolate(
        (heat - heat.min()) / (heat.max() - heat.min()), 224, mode="bilinear"
    )
    picture = torch.tensor(np.array(Image.open(tmp_path / prediction["saliency"][0])))
    # The overlay's red rises over the lower half of the map's range, and its green over the upper.
    overlay = (picture - 0.55 * pixels[0]) / (0.45 * 255)
    assert (overlay[..., :2].mean(2) - level[0, 0]).abs().max() < 0.02


def test_the_recipe_takes_timms_default_weights(tmp_path):
    for name in SHARED:
        config = timm.models.get_pretrained_cfg(name)
        refusal = subprocess.run(
            [PROGRAMS / "residua", "train", "--config", "fine-tune", "--model", name],
            cwd=tmp_path,
            env={"HF_HUB_OFFLINE": "1", "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            check=False,
        ).stderr
        assert (f"timm/{name}.{config.tag}" if config.hf_hub_id else "no weights") in refusal
