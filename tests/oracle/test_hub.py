"""Published weights against their own libraries. RESIDUA_TEST_PHOTOS names a folder of JPEGs."""

import json
import os
import pathlib

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import load_file


@pytest.fixture
def photos(tmp_path):
    if folder := os.environ.get("RESIDUA_TEST_PHOTOS"):
        return pathlib.Path(folder).resolve()
    (tmp_path / "photos").mkdir()
    generator = np.random.default_rng(1)
    for number, size in enumerate([(500, 375), (333, 500), (301, 299), (120, 90)]):
        blobs = Image.fromarray(generator.integers(256, size=(9, 9, 3), dtype="u1"))
        blobs.resize(size, Image.Resampling.BICUBIC).save(tmp_path / f"photos/{number}.jpg")
    return tmp_path / "photos"


def their_classifier(name):
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return lambda image: model(prepare(image)[None])[0]
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return lambda image: model(**processor(image, return_tensors="pt")).logits[0]


def need_hub(name):
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except OSError:
        pytest.skip("the model hub cannot be reached")


@pytest.mark.parametrize(
    "name",
    [
        "timm/resnet18.a1_in1k",
        "timm/resnet50.a1_in1k",
        "microsoft/resnet-50",
        "timm/resnet50d.ra2_in1k",
        "timm/densenet121.tv_in1k",
        "timm/efficientnet_b0.ra_in1k",
        "timm/mobilenetv3_small_100.lamb_in1k",
        "timm/convnext_atto.d2_in1k",
        "timm/convnext_tiny.fb_in1k",
    ],
)
@torch.no_grad()
def test_we_predict_what_its_library_does(name, photos, residua):
    need_hub(name)
    classify = their_classifier(name)
    result = residua("predict", "--weights", f"hf:{name}", "--logits", "--ignore-exif", photos)
    same, errors = [], []
    for each in result["predictions"]:
        theirs = classify(Image.open(each["path"]).convert("RGB"))
        same.append(theirs.argmax().item() == each["index"])
        errors.append(((torch.tensor(each["logits"]) - theirs).norm() / theirs.norm()).item())
    print(f"\n{name}: {sum(same)} of {len(same)} alike; logits off by", end=" ")
    print(f"{np.median(errors):.2%} in the median and {max(errors):.2%} at most")
    assert np.mean(same) >= 0.99
    assert max(errors) < 0.01


def write_grey_data(folder):
    generator = np.random.default_rng(1)
    for number in range(6):
        (folder / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(generator.integers(256, size=(40, 40), dtype="u1"))
        image.save(folder / "abc"[number % 3] / f"{number}.png")


def test_a_transformers_folder_is_fine_tuned_on_grey_images(residua, tmp_path):
    widths, depths = [64, 128, 256, 512], [2, 2, 2, 2]
    config = transformers.ResNetConfig(
        layer_type="basic", hidden_sizes=widths, depths=depths, num_labels=7
    )
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "theirs")
    processor = {"size": 32, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "theirs/preprocessor_config.json").write_text(json.dumps(processor))
    write_grey_data(tmp_path / "data")

    flags = "--config fine-tune --weights theirs --data data --freeze layer3 --steps 2 --out run"
    result = residua("train", *flags.split())
    assert (result["model"], result["classes"], result["image_shape"]) == (
        "resnet18",
        3,
        [32, 32, 3],
    )
    ours, theirs = (load_file(tmp_path / name / "model.safetensors") for name in ["run", "theirs"])
    torchvision.models.resnet18(num_classes=3).load_state_dict(ours, strict=True)
    for stage, kept in [(2, True), (3, False)]:
        for own, foreign in [
            ("conv2.weight", "convolution.weight"),
            ("bn2.running_var", "normalization.running_var"),
        ]:
            before = theirs[f"resnet.encoder.stages.{stage}.layers.1.layer.1.{foreign}"]
            assert torch.equal(ours[f"layer{stage + 1}.1.{own}"], before) == kept
