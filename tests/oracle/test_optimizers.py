"""Ten steps of each optimizer against PyTorch's, or against its formulas, in float64."""

import json
import math

import pytest
import torch
from safetensors.torch import save_file
from torch import nn, optim
from torch.nn import functional

RATES = [0.125, 0.25, 0.25, 0.1875, 0.125, 0.125, 0.0625, 0.0625, 0.03125, 0.015625]


class Tiny(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.conv1 = nn.Conv2d(3, 6, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(6)
        self.conv2 = nn.Conv2d(6, 5, 3, stride=2, padding=1)
        self.fc = nn.Linear(5, 4)

    def forward(self, x):
        return self.fc(self.conv2(self.bn1(self.conv1(x)).relu()).relu().mean((2, 3)))


@pytest.fixture(params=["cpu", "reference"])
def ours(request, probe, tmp_path):
    def run(kind, options, inputs):
        save_file(Tiny().state_dict(), tmp_path / "weights")
        save_file(inputs | {"rates": torch.tensor(RATES)}, tmp_path / "inputs")
        fixed = {"device": request.param, "weights": str(tmp_path / "weights"), "image-size": 6}
        fixed |= {"batch-size": 8, "mean": 0.5, "std": 0.25, "weight-decay": 0.01}
        (tmp_path / "config.yaml").write_text(json.dumps(fixed | options))
        return probe(kind, tmp_path / "config.yaml", tmp_path / "inputs")

    return run


def assert_same(actual, model, tolerance=1e-5):
    for name, value in model.named_parameters():
        assert (actual[name] - value).norm() / value.norm() < tolerance, name


class Formulas(optim.Optimizer):
    """Momentum with the rate inside the buffer or outside, and MLPerf's trust ratio."""

    def __init__(self, groups, *, inside, nesterov=False, lars=False, l2=0):
        super().__init__(groups, {"lr": 0, "weight_decay": 0.01})
        self.inside, self.nesterov, self.lars, self.l2 = inside, nesterov, lars, l2

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for w in group["params"]:
                decay, rate = group["weight_decay"], group["lr"]
                if w.dim() > 1 or len(w) != 6:  # Only the batch norm's have that length.
                    w.grad += self.l2 * w
                if self.lars and w.dim() > 1:
                    rate *= 0.5 * w.norm() / (w.grad.norm() + decay * w.norm() + 1e-7)
                g = (w.grad + decay * w) * (rate if self.inside else 1)
                v = self.state[w]["v"] = 0.9 * self.state[w].get("v", 0) + g
                w -= (g + 0.9 * v if self.nesterov else v) * (1 if self.inside else rate)


class TensorFlows(optim.Optimizer):
    """Its RMSprop and Adam, with an epsilon of 0.1."""

    def __init__(self, groups, *, adam):
        super().__init__(groups, {"lr": 0, "weight_decay": 0.01})
        self.adam, self.steps = adam, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for group in self.param_groups:
            for w in group["params"]:
                g, state = w.grad + group["weight_decay"] * w, self.state[w]
                square = state["s"] = 0.9 * state.get("s", 0 if self.adam else 1) + 0.1 * g * g
                if self.adam:
                    v = state["v"] = 0.9 * state.get("v", 0) + 0.1 * g
                    filled = 1 - 0.9**self.steps
                    w -= group["lr"] * math.sqrt(filled) / filled * v / (square.sqrt() + 0.1)
                else:
                    state["v"] = 0.9 * state.get("v", 0) + group["lr"] * g / (square + 0.1).sqrt()
                    w -= state["v"]


TENSORFLOW = {"tensorflow-epsilon": True, "epsilon": 0.1, "beta2": 0.9}


def sgd(groups, **more):
    return optim.SGD(groups, **{"momentum": 0.9, "weight_decay": 0.01} | more)


CASES = {
    "plain": ({"momentum": 0}, lambda p: sgd(p, momentum=0)),
    "momentum": ({}, sgd),
    "nesterov": ({"nesterov": True}, lambda p: sgd(p, nesterov=True)),
    "undecayed": ({"no-decay": "bn1, *.bias"}, sgd),
    "clipped": ({"clip-norm": 2, "clip-value": 0.1}, sgd),
    "averaged": ({"ema": 0.4}, sgd),
    "inside": ({"lr-in-momentum": True}, lambda p: Formulas(p, inside=True)),
    "inside nesterov": (
        {"lr-in-momentum": True, "nesterov": True},
        lambda p: Formulas(p, inside=True, nesterov=True),
    ),
    "lars": ({"optimizer": "lars", "trust": 0.5}, lambda p: Formulas(p, inside=True, lars=True)),
    "scaled lars": (
        {"optimizer": "lars", "trust": 0.5, "lr-in-momentum": False},
        lambda p: Formulas(p, inside=False, lars=True),
    ),
    "lars with l2": (
        {"optimizer": "lars", "trust": 0.5, "l2": 0.3},
        lambda p: Formulas(p, inside=True, lars=True, l2=0.3),
    ),
    "tensorflow adam": (TENSORFLOW | {"optimizer": "adam"}, lambda p: TensorFlows(p, adam=True)),
    "tensorflow rmsprop": (
        TENSORFLOW | {"optimizer": "rmsprop", "lr-in-momentum": True, "first-square": 1},
        lambda p: TensorFlows(p, adam=False),
    ),
    "adam": ({"optimizer": "adam"}, lambda p: optim.Adam(p, weight_decay=0.01)),
    "adamw": ({"optimizer": "adamw"}, lambda p: optim.AdamW(p, weight_decay=0.01)),
    "rmsprop": (
        {"optimizer": "rmsprop"},
        lambda p: optim.RMSprop(p, momentum=0.9, weight_decay=0.01),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_ten_updates_with_given_gradients(case, ours):
    options, make_optimizer = CASES[case]
    model = Tiny().double()
    weights = [value for value in model.parameters() if value.dim() > 1]
    others = {"params": [value for value in model.parameters() if value.dim() == 1]}
    if "no-decay" in options or options.get("optimizer") in ("lars", "adamw"):
        others["weight_decay"] = 0
    optimizer = make_optimizer([{"params": weights}, others])
    gradients, average = {}, Tiny().double()
    for step, rate in enumerate(RATES):
        for name, value in model.named_parameters():
            gradients[f"{step}.{name}"] = torch.randn(value.shape) * 0.02 * (1 + step)
            value.grad = gradients[f"{step}.{name}"].double()
        nn.utils.clip_grad_norm_(model.parameters(), options.get("clip-norm", math.inf))
        nn.utils.clip_grad_value_(model.parameters(), options.get("clip-value", math.inf))
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        kept = min(options.get("ema", 0), (1 + step) / (10 + step)) if step else 0
        for mean, value in zip(average.parameters(), model.parameters(), strict=True):
            mean.data.lerp_(value.data, 1 - kept)
    assert_same(ours("update", options, gradients), average)


class KfacLayer:
    def __init__(self, layer, scaling, method):
        self.layer, self.fisher, self.method = layer, scaling == "sc20", method
        self.factors, self.weight = [0, 0], 0
        layer.register_forward_hook(self.watch)

    def watch(self, _, inputs, output):
        self.x = inputs[0].detach()
        output.register_hook(lambda gradient: setattr(self, "dy", gradient))

    def gather(self):
        p, d, images = self.x, self.dy, len(self.x)
        if p.dim() == 4:
            p = functional.unfold(p, 3, padding=1, stride=self.layer.stride).mT.flatten(0, 1)
            d = d.flatten(2).mT.flatten(0, 1)
        if self.layer.bias is not None:
            p = functional.pad(p, (0, 1), value=1)
        places = len(p) / images
        if self.fisher:
            fresh = [p.T @ p / (images * places**2), images * places * d.T @ d]
        else:
            fresh = [rows.T @ rows / (images * places**3) for rows in (p, d)]
        self.factors = [
            0.75 * old + 0.25 * new for old, new in zip(self.factors, fresh, strict=True)
        ]
        self.weight = 0.75 * self.weight + 0.25

    def decompose(self, damping):
        eyes = [torch.eye(len(factor), dtype=torch.float64) for factor in self.factors]
        a, g = (
            factor / self.weight if self.fisher else factor + (1 - self.weight) * eye
            for factor, eye in zip(self.factors, eyes, strict=True)
        )
        if self.method == "eigen":
            self.curvature = torch.kron(g, a) + damping * torch.kron(eyes[1], eyes[0])
            return
        balance = (a.diag().mean() / g.diag().mean()).sqrt()
        of_a, of_g = (
            (damping**0.5 * balance, damping**0.5 / balance) if self.fisher else [damping] * 2
        )
        self.curvature = torch.kron(g + of_g * eyes[1], a + of_a * eyes[0])

    def precondition(self):
        """Solves with the whole Kronecker product, and gives each parameter with its part."""
        parameters = list(self.layer.parameters())
        parts = [value.grad.reshape(len(value), -1) for value in parameters]
        whole = torch.linalg.solve(self.curvature, torch.cat(parts, 1).flatten())
        pieces = whole.view(len(parts[0]), -1).split([part.shape[1] for part in parts], 1)
        return [
            (value, piece.reshape(value.shape))
            for value, piece in zip(parameters, pieces, strict=True)
        ]


def batch():
    torch.manual_seed(2)
    pixels, labels = torch.randint(256, (8, 6, 6, 3)), torch.randint(4, (8,))
    images = ((pixels.double() / 255 - 0.5) / 0.25).permute(0, 3, 1, 2)
    return images, labels, {"pixels": pixels.float(), "labels": labels.float()}


@pytest.mark.parametrize(("method", "accumulate"), [("eigen", 1), ("inverse", 1), ("eigen", 2)])
@pytest.mark.parametrize("scaling", ["sc20", "v0.3.2"])
def test_ten_steps_of_kfac(scaling, method, accumulate, ours):
    images, labels, inputs = batch()
    model = Tiny().double()
    layers = [KfacLayer(layer, scaling, method) for layer in (model.conv1, model.conv2, model.fc)]
    optimizer = sgd(model.parameters())
    for step, rate in enumerate(RATES):
        optimizer.zero_grad()
        for _ in range(accumulate):
            loss = functional.cross_entropy(model(images), labels, label_smoothing=0.1)
            (loss / accumulate).backward()
        for layer in layers:
            # Version 0.3.2 takes the last batch's gradients as the divided loss leaves them.
            layer.dy = layer.dy * (accumulate if layer.fisher else 1)
            if step % 2 == 0:
                layer.gather()
            if step % 3 == 0:
                layer.decompose(0.03)
        pairs = [pair for layer in layers for pair in layer.precondition()]
        divergence = rate**2 * abs(sum((value.grad * new).sum() for value, new in pairs))
        for value, new in pairs:
            value.grad = new * min(1, (0.002 / divergence) ** 0.5)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    kfac = {"method": method, "scaling": scaling, "damping": 0.03, "kl-clip": 0.002}
    kfac |= {"factor-decay": 0.75, "factor-interval": 2, "inverse-interval": 3}
    options = {f"kfac-{name}": value for name, value in kfac.items()}
    options |= {"optimizer": "kfac", "label-smoothing": 0.1, "accumulate": accumulate}
    assert_same(ours("train", options, inputs), model)


def test_a_frozen_layer_stays_and_normalises_as_in_inference(ours):
    images, labels, inputs = batch()
    model = Tiny().double()
    model.bn1.eval()
    optimizer = sgd([*model.conv2.parameters(), *model.fc.parameters()])
    for rate in RATES:
        optimizer.zero_grad()
        functional.cross_entropy(model(images), labels).backward()
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    actual = ours("train", {"freeze": "bn1"}, inputs)
    for name, value in actual.items():
        assert torch.allclose(value.double(), model.state_dict()[name], atol=1e-6), name
