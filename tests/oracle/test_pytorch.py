"""Residua against PyTorch and torchvision, on the same weights and pixels."""

import copy

import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def random_model(name, classes=1000):
    torch.manual_seed(1)
    model = torchvision.models.get_model(name, num_classes=classes)
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1.5)
                layer.bias.normal_(0, 0.2)
                layer.running_mean.normal_(0, 0.1)
                layer.running_var.uniform_(1, 2)
    return model


def normalized(pixels, dtype=torch.float32):
    scaled = pixels.to(dtype) / 255
    mean, std = torch.tensor(MEAN, dtype=dtype), torch.tensor(STD, dtype=dtype)
    return ((scaled - mean) / std).permute(0, 3, 1, 2).contiguous()


def distance(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def step_of(model, pixels, labels, dtype):
    model = copy.deepcopy(model).to(dtype)
    logits = model(normalized(pixels, dtype))
    loss = cross_entropy(logits, labels)
    loss.backward()
    gradients = {name: value.grad for name, value in model.named_parameters()}
    return gradients | {"logits": logits.detach(), "loss": loss.detach()}


@pytest.mark.parametrize(
    ("name", "side"), [("resnet50", 224), ("resnext50_32x4d", 97), ("wide_resnet50_2", 97)]
)
def test_a_training_step_is_as_exact_as_pytorchs(name, side, probe, tmp_path):
    model = random_model(name)
    pixels, labels = torch.randint(256, (8, side, side, 3)), torch.randint(1000, (8,))
    save_file(model.state_dict(), tmp_path / "weights")
    save_file({"pixels": pixels.float(), "labels": labels.float()}, tmp_path / "batch")

    ours = probe("step", name, tmp_path / "weights", tmp_path / "batch")
    single = step_of(model, pixels, labels, torch.float32)
    double = step_of(model, pixels, labels, torch.float64)

    def gradient_error(step):
        names = [name for name, _ in model.named_parameters()]
        flat = [torch.cat([each[name].flatten() for name in names]) for each in (step, double)]
        return distance(*flat)

    logits, loss = (distance(ours[key], single[key]) for key in ("logits", "loss"))
    print(f"\n{name}: logits {logits:.1e}, loss {loss:.1e}, gradients against float64", end=" ")
    print(f"{gradient_error(ours):.2e} (PyTorch float32: {gradient_error(single):.2e})")
    assert logits < 1e-4
    assert loss < 1e-4
    assert gradient_error(ours) <= 3 * gradient_error(single)


@pytest.mark.parametrize(
    "name",
    [f"resnet{depth}" for depth in (18, 34, 50, 101, 152)] + ["resnext50_32x4d", "wide_resnet50_2"],
)
def test_a_plain_state_dict_predicts_what_torchvision_does(name, residua, tmp_path):
    model = random_model(name).eval()
    save_file(model.state_dict(), tmp_path / "weights")
    # At the size that evaluation scales to, so that only the crop is left to do.
    pixels = torch.randint(256, (1, 256, 256, 3), dtype=torch.uint8)
    Image.fromarray(pixels[0].numpy()).save(tmp_path / "image.png")

    result = residua("predict", "--model", name, "--weights", "weights", "--logits", "image.png")
    with torch.no_grad():
        expected = model(normalized(pixels[:, 16:240, 16:240]))[0]
    assert result["parameters"] == sum(value.numel() for value in model.parameters())
    assert distance(torch.tensor(result["predictions"][0]["logits"]), expected) < 1e-4


def test_three_steps_of_train_move_the_state_as_pytorchs_do(residua, tmp_path):
    model = random_model("resnet18", classes=4)
    save_file(model.state_dict(), tmp_path / "weights")
    start = copy.deepcopy(model.state_dict())
    pixels, labels = torch.randint(256, (8, 73, 73, 3), dtype=torch.uint8), torch.arange(8) % 4
    for i, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (tmp_path / f"data/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.numpy()).save(tmp_path / f"data/{label}/{i}.png")

    flags = "--model resnet18 --weights weights --data data --image-size 64 --augment none"
    recipe = "--steps 3 --lr 1e-4 --momentum 0.8 --weight-decay 0.5 --warmup-epochs 0 --out run"
    residua("train", *flags.split(), *recipe.split())

    sgd = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.8, weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(sgd, 3)
    for _ in range(3):
        sgd.zero_grad()
        cross_entropy(model(normalized(pixels[:, 4:68, 4:68])), labels).backward()
        sgd.step()
        schedule.step()
    ours = load_file(tmp_path / "run/model.safetensors")
    for name, value in ours.items():
        assert distance(value - start[name], model.state_dict()[name] - start[name]) < 0.05, name
    model.load_state_dict(ours, strict=True)
