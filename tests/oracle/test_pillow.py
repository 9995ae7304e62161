"""Residua's decoding and resizing against Pillow's."""

import pathlib
import subprocess

import pytest
import torch
from PIL import Image
from torchvision.transforms import functional

OUTSIDE_IMAGES = pathlib.Path(__file__).resolve().parents[3] / "shared/data/images"


def largest_difference(ours, image):
    return (ours["pixels"] - functional.pil_to_tensor(image).permute(1, 2, 0)).abs().max()


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (90, 61), (1603, 1201), (256, 256)])
def test_the_evaluation_crop_is_torchvisions(size, probe, tmp_path):
    torch.manual_seed(1)
    image = Image.fromarray(torch.randint(256, (size[1], size[0], 3), dtype=torch.uint8).numpy())
    image.save(tmp_path / "image.png")
    expected = functional.center_crop(functional.resize(image, [256]), [224])
    assert largest_difference(probe("image", tmp_path / "image.png", 224), expected) <= 1


def test_files_from_other_tools_decode_as_in_pillow(probe):
    files = sorted([*OUTSIDE_IMAGES.glob("jpeg-*"), *OUTSIDE_IMAGES.glob("png-*")])
    if not files:
        pytest.skip("the folder of outside test images is absent")
    for file in files:
        if "12bit" in file.name:
            with pytest.raises(subprocess.CalledProcessError):
                probe("image", file, 0)
            continue
        image = Image.open(file)
        if image.mode == "I;16":  # Pillow would clip these rather than scale them.
            image = image.point(lambda value: value / 257 + 0.5)
        assert largest_difference(probe("image", file, 0), image.convert("RGB")) <= 1, file.name
