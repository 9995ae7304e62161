"""The catalogue against timm, on random weights."""

import json
import statistics
import subprocess

import pytest
import timm
import torch
from conftest import PROGRAMS
from PIL import Image
from safetensors.torch import load_file, save_file
from test_pytorch import distance, step_of

LISTED = json.loads(
    subprocess.check_output(
        [PROGRAMS / "residua", "models", "--json", "-"], stderr=subprocess.DEVNULL
    )
)["models"]
SHARED = {model["name"]: model for model in LISTED if model["in_timm"]}
# These keep torchvision's preprocessing, as the first release gave it to them.
AS_TORCHVISION = [f"resnet{depth}" for depth in (18, 34, 50, 101, 152)]
AS_TORCHVISION += ["resnext50_32x4d", "wide_resnet50_2"]


def lively_model(name):
    """Returns a model in which every tensor matters. timm starts some scales at or near zero."""
    torch.manual_seed(1)
    model = timm.create_model(name)
    with torch.no_grad():
        for key, value in model.named_parameters():
            if value.dim() == 1 and key.endswith("bias"):
                value.normal_(0, 0.1)
            elif value.dim() == 1:
                # A small scale at the end of a branch keeps a deep network from being chaotic.
                value.uniform_(0.5, 1.5).mul_(0.2 if ends_a_branch(key) else 1)
    return model


def ends_a_branch(key):
    return key.startswith("layer") and key.endswith(("bn2.weight", "bn3.weight"))


def save_noise(file, height, width):
    Image.fromarray(torch.randint(256, (height, width, 3), dtype=torch.uint8).numpy()).save(file)


@pytest.mark.parametrize("name", [name for name in SHARED if name not in AS_TORCHVISION])
def test_a_plain_state_dict_predicts_what_timm_does(name, residua, tmp_path):
    model = lively_model(name)
    config = timm.data.resolve_model_data_config(model)
    # At the size that evaluation scales to, so that only the crop is left to do.
    side = int(config["input_size"][1] / config["crop_pct"])
    save_noise(tmp_path / "image.png", side, side)
    image = timm.data.create_transform(**config)(Image.open(tmp_path / "image.png"))[None]
    # With the running statistics of other images, a deep network's values would grow without bound.
    torch.optim.swa_utils.update_bn([image], model)
    save_file(model.state_dict(), tmp_path / "weights")

    result = residua("predict", "--model", name, "--weights", "weights", "--logits", "image.png")
    with torch.no_grad():
        expected = model.eval()(image)
    (tmp_path / "weights").unlink()
    assert SHARED[name]["parameters"] == sum(value.numel() for value in model.parameters())
    assert distance(torch.tensor(result["predictions"][0]["logits"]), expected[0]) < 1e-4


# Most of a float32 gradient's error comes from the few values that rounding moves across a kink,
# and which those are is luck. So an image is large enough for many, or small enough for none.
@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("resnet50d", 224),
        ("seresnext50_32x4d", 224),
        ("densenet121", 224),
        ("mobilenetv2_100", 224),
        ("mobilenetv3_small_100", 65),
        ("efficientnet_b0", 99),
        ("convnext_atto", 99),
        ("convnext_tiny", 99),
    ],
)
def test_a_training_step_is_as_exact_as_pytorchs(name, side, probe, tmp_path):
    model = lively_model(name)
    save_file(model.state_dict(), tmp_path / "weights")

    def gradients(step):
        return torch.cat([step[key].flatten() for key, _ in model.named_parameters()])

    ratios = []
    for _ in range(3):
        pixels, labels = torch.randint(256, (8, side, side, 3)), torch.randint(1000, (8,))
        save_file({"pixels": pixels.float(), "labels": labels.float()}, tmp_path / "batch")
        ours = probe("step", name, tmp_path / "weights", tmp_path / "batch")
        single = step_of(model, pixels, labels, torch.float32)
        double = step_of(model, pixels, labels, torch.float64)
        assert distance(ours["logits"], double["logits"]) < 1e-4
        exact = gradients(double)
        ratios.append(distance(gradients(ours), exact) / distance(gradients(single), exact))
    print(f"\n{name}: gradient errors of {[round(each, 2) for each in ratios]} times PyTorch's")
    assert statistics.median(ratios) <= 3


@pytest.mark.parametrize(
    ("name", "frozen", "optimizer"),
    [
        ("seresnext26d_32x4d", "layer2", "lars"),
        ("densenet121", "features.denseblock3", "sgd"),
        ("efficientnet_b0", "blocks.3", "adamw"),
        ("mobilenetv2_100", "blocks.2", "rmsprop"),
        ("mobilenetv3_small_100", "body", "adam"),
        ("convnext_atto", "stages.1", "kfac"),
    ],
)
def test_timm_loads_what_we_fine_tune(name, frozen, optimizer, residua, tmp_path):
    start = lively_model(name).state_dict()
    torch.save({f"module.{key}": value for key, value in start.items()}, tmp_path / "start.pth")
    for number in range(6):
        (tmp_path / f"data/{number % 3}").mkdir(parents=True, exist_ok=True)
        save_noise(tmp_path / f"data/{number % 3}/{number}.png", 64, 64)

    flags = f"--model {name} --weights start.pth --freeze {frozen} --optimizer {optimizer}"
    residua("train", *f"{flags} --data data --image-size 64 --steps 2 --lr 1e-3 --out run".split())
    ours = load_file(tmp_path / "run/model.safetensors")
    model = timm.create_model(name, num_classes=3)
    model.load_state_dict(ours, strict=True)

    keys = [key for key, value in model.named_parameters() if value.dim() > 1]
    last_frozen = max(
        i for i, key in enumerate(keys[:-1]) if frozen == "body" or key.startswith(frozen)
    )
    assert [torch.equal(ours[key], start[key]) for key in keys] == [
        i <= last_frozen for i in range(len(keys))
    ]
