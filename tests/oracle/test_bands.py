"""Images of many bands and of more than eight bits, against tifffile, NumPy, PyTorch and timm."""

import json

import numpy as np
import onnxruntime
import pytest
import tifffile
import timm
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from timm.models import adapt_input_conv

GREY = {"photometric": "minisblack"}
CONTIGUOUS = GREY | {"planarconfig": "contig"}
PLANAR = GREY | {"planarconfig": "separate"}


def noise(shape, dtype):
    values = np.random.default_rng(1).uniform(0, 1, shape)
    if np.dtype(dtype).kind == "f":
        return (60 * values - 50).astype(dtype)
    limits = np.iinfo(dtype)
    low, high = max(limits.min, -300_000), min(limits.max, 300_000)
    return (low + values * (high - low)).astype(dtype)


def expect_values(probe, file, expected):
    low, high = float(expected.min()), float(expected.max())
    levels = probe("bands", file, expected.shape[2], low, high)["pixels"].double().numpy()
    ours = low + levels / 255 * (high - low)
    assert ours.shape == expected.shape
    # For every type of integer here this is less than half a unit.
    assert np.abs(ours - expected).max() < 1e-7 * (high - low)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
def test_every_sample_type(dtype, probe, tmp_path):
    image = noise((21, 37, 13), dtype)
    tifffile.imwrite(tmp_path / "image.tif", image, **CONTIGUOUS)
    expect_values(probe, tmp_path / "image.tif", tifffile.imread(tmp_path / "image.tif"))
    np.save(tmp_path / "image.npy", image)
    expect_values(probe, tmp_path / "image.npy", image)


@pytest.mark.parametrize("bands", [2, 4, 13, 32])
@pytest.mark.parametrize(
    ("bands_first", "arrangement"),
    [
        (False, CONTIGUOUS),
        (True, PLANAR),
        (True, GREY),  # A page for each band.
        (True, {"imagej": True}),
        (True, GREY | {"ome": True}),
        (False, {}),  # A page for each row, or RGB with alpha.
    ],
)
def test_every_arrangement(bands, bands_first, arrangement, probe, tmp_path):
    image = noise((35, 41, bands), "u2")
    file = tmp_path / "image.tif"
    storages = [
        {},
        {"rowsperstrip": 4, "byteorder": ">"},
        {"compression": "zlib", "predictor": True},
    ]
    if "imagej" not in arrangement:
        storages += [{"tile": (16, 32)}, {"bigtiff": True, "compression": "lzma"}]
    for storage in storages:
        tifffile.imwrite(
            file, image.transpose(2, 0, 1) if bands_first else image, **arrangement, **storage
        )
        expect_values(probe, file, image)


@pytest.mark.parametrize("shape", [(8, 8, 13), (64, 64, 13), (20, 30, 5), (9, 9, 2)])
def test_an_array_has_its_bands_first_or_last(shape, probe, tmp_path):
    image = noise(shape, "f4")
    for stored in [image, np.ascontiguousarray(image.transpose(2, 0, 1))]:
        np.save(tmp_path / "image.npy", stored)
        expect_values(probe, tmp_path / "image.npy", image)


@pytest.mark.parametrize("channels", [1, 2, 13])
def test_rgb_weights_are_adapted_as_timm_adapts_them(channels, residua, tmp_path):
    torch.manual_seed(1)
    rgb = timm.create_model("resnet18", num_classes=2).state_dict()
    save_file(rgb, tmp_path / "rgb.safetensors")
    np.savez(tmp_path / "set.npz", images=noise((4, 32, 32, channels), "u2"), labels=[0, 1, 0, 1])
    flags = "--model resnet18 --weights rgb.safetensors --image-size 32 --freeze layer4 --steps 1"
    residua("train", "--data", "set.npz", *flags.split(), "--channels", channels, "--out", "run")
    ours = load_file(tmp_path / "run/model.safetensors")["conv1.weight"]
    torch.testing.assert_close(ours, adapt_input_conv(channels, rgb["conv1.weight"]))


@pytest.mark.parametrize("fit", ["stretch", "pad"])
def test_the_card_tells_onnx_runtime_how_to_get_our_logits(fit, residua, tmp_path):
    images = noise((8, 40, 60, 5), "f4") * np.float32([1, 10, 100, 0.01, -3])
    images[:, :3, :3] = np.nan
    np.savez(tmp_path / "set.npz", images=images, labels=np.arange(8) % 2)
    flags = ["--image-size", "16x30", "--fit", fit, "--steps", 4, "--lr", 1e-3]
    residua("train", "--data", "set.npz", *flags, "--out", "run")
    residua("export", "--weights", "run", "--onnx", "model.onnx")
    predictions = residua("predict", "--weights", "run", "--logits", "--data", "set.npz")
    ours = np.array([each["logits"] for each in predictions["predictions"]])

    with safe_open(tmp_path / "run/model.safetensors", "pt") as weights:
        assert weights.metadata()["residua.format_version"] == "2"
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    card = json.loads(session.get_modelmeta().custom_metadata_map["residua.preprocessing"])
    low, high = np.transpose(card["intensity_ranges"])
    levels = np.nan_to_num(np.clip((images - low) / (high - low), 0, 1))
    size, border = ((16, 30), 0) if fit == "stretch" else ((16, 24), 3)
    scaled = torch.nn.functional.interpolate(
        torch.tensor(levels).permute(0, 3, 1, 2), size, mode="bilinear", antialias=True
    )
    padded = torch.nn.functional.pad(scaled, (border, border)).permute(0, 2, 3, 1).numpy()
    inputs = ((padded - card["mean"]) / card["std"]).transpose(0, 3, 1, 2).astype("f4")
    (theirs,) = session.run(["logits"], {"images": inputs})
    assert np.abs(theirs - ours).max() < 1e-4 * np.abs(ours).max()
