"""Files that torch.save and Lightning write, against the logits of the networks that they hold."""

import argparse
import os

import numpy as np
import pytest
import pytorch_lightning as lightning
import torch
import torchvision
from PIL import Image


class Trap:
    """Loading this with Python's own pickle would make a folder."""

    def __reduce__(self):
        return os.mkdir, ("sprung",)


def network(channels=3):
    torch.manual_seed(0)
    model = torchvision.models.resnet18(num_classes=5)
    model.conv1 = torch.nn.Conv2d(channels, 64, 7, 2, 3, bias=False)
    model(torch.randn(4, channels, 32, 32))
    return model.eval()


def save_state(model, file):
    torch.save(model.state_dict(), file)


def save_old_form(model, file):
    torch.save({"model": model.state_dict()}, file, _use_new_zipfile_serialization=False)


def save_channels_last(model, file):
    save_state(model.to(memory_format=torch.channels_last), file)


def save_half(model, file):
    save_state(model.half(), file)


def save_bfloat16(model, file):
    save_state(model.bfloat16().to(memory_format=torch.channels_last), file)


def save_module(model, file):
    torch.save(torch.nn.DataParallel(model), file, pickle_protocol=4)


def save_dropout_head(model, file):
    model.fc = torch.nn.Sequential(torch.nn.Dropout(), model.fc).eval()
    save_state(model, file)


def save_training_checkpoint(model, file):
    optimizer = torch.optim.Adam(model.parameters())
    for parameter in model.parameters():
        optimizer.state[parameter]["exp_avg"] = torch.ones(1)
    average = torch.optim.swa_utils.AveragedModel(torchvision.models.resnet18()).state_dict()
    checkpoint = {
        "model_ema": average,
        "best_acc1": torch.tensor(0.5),
        "args": argparse.Namespace(seen={1, 2}, rate=np.float32(1), huge=2**80),
        "hook": Trap(),
        "state_dict": {f"_orig_mod.{k}": v for k, v in model.state_dict().items()},
        "optimizer": optimizer.state_dict(),
    }
    torch.save(checkpoint, file)


def save_with_lightning(model, file):
    class Classifier(lightning.LightningModule):
        def __init__(self, rate=0.1):
            super().__init__()
            self.save_hyperparameters()
            self.model = model
            self.loss = torch.nn.CrossEntropyLoss(torch.ones(5))

        def training_step(self, batch):
            return self.loss(self.model(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-3, momentum=0.9)

    images = torch.utils.data.TensorDataset(torch.randn(4, 3, 32, 32), torch.arange(4))
    trainer = lightning.Trainer(max_steps=1, logger=False, default_root_dir=file.parent)
    trainer.fit(Classifier().train(), torch.utils.data.DataLoader(images, 4))
    trainer.save_checkpoint(file)


def expect_same_logits(model, channels, residua, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, channels), dtype="u1")
    Image.fromarray(pixels.squeeze()).save(tmp_path / "image.png")
    flags = ["--image-size=32", "--crop-ratio=1", "--mean=0.5", "--std=0.25", "--logits"]
    result = residua("predict", "--model=resnet18", "--weights=weights.pth", *flags, "image.png")
    with torch.no_grad():
        theirs = model.float().eval()((torch.tensor(pixels).permute(2, 0, 1)[None] / 255 - 0.5) * 4)
    ours = torch.tensor(result["predictions"][0]["logits"])
    torch.testing.assert_close(ours, theirs[0], rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "save",
    [
        save_state,
        save_old_form,
        save_channels_last,
        save_half,
        save_bfloat16,
        save_module,
        save_dropout_head,
        save_training_checkpoint,
        save_with_lightning,
    ],
)
def test_a_file_gives_the_logits_of_its_network(save, residua, tmp_path):
    model = network()
    save(model, tmp_path / "weights.pth")
    expect_same_logits(model, 3, residua, tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_a_checkpoints_own_classes_are_used(residua, tmp_path):
    positions = {name: 4 - number for number, name in enumerate("abcde")}
    torch.save({"class_to_idx": positions, "model": network().state_dict()}, tmp_path / "w.pth")
    Image.new("RGB", (32, 32)).save(tmp_path / "image.png")
    result = residua("predict", "--model=resnet18", "--weights=w.pth", "--top-k=5", "image.png")
    assert {
        guess["label"]: guess["index"] for guess in result["predictions"][0]["top"]
    } == positions


def test_a_stem_may_have_one_channel(residua, tmp_path):
    model = network(channels=1)
    save_state(model, tmp_path / "weights.pth")
    expect_same_logits(model, 1, residua, tmp_path)
