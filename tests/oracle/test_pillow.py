"""Residua's decoding, resizing and effects against Pillow's."""

import pathlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from torchvision.transforms import InterpolationMode, functional

OUTSIDE_IMAGES = pathlib.Path(__file__).resolve().parents[3] / "shared/data/images"


def largest_difference(ours, image):
    return (ours["pixels"] - functional.pil_to_tensor(image).permute(1, 2, 0)).abs().max()


def noise(width, height):
    return Image.fromarray(
        np.random.default_rng(1).integers(256, size=(height, width, 3), dtype="u1")
    )


def as_pillow_reads(file):
    image = ImageOps.exif_transpose(Image.open(file))
    if image.mode == "I;16":  # Pillow would clip these rather than scale them.
        image = image.point(lambda value: value / 257 + 0.5)
    return image.convert("RGB")


def evaluated(image, ratio, name):
    resized = functional.resize(image, [int(224 / ratio)], InterpolationMode(name))
    return functional.center_crop(resized, [224])


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (90, 61), (1603, 1201), (256, 256)])
@pytest.mark.parametrize(
    ("ratio", "name"), [(0.875, "bilinear"), (0.95, "bicubic"), (1, "bicubic")]
)
def test_the_evaluation_crop_is_torchvisions(size, ratio, name, probe, tmp_path):
    noise(*size).save(tmp_path / "image.png")
    ours = probe("image", tmp_path / "image.png", 224, ratio, name)
    assert largest_difference(ours, evaluated(noise(*size), ratio, name)) <= 1


def test_files_from_other_tools_look_as_in_pillow(probe):
    files = sorted(file for file in OUTSIDE_IMAGES.glob("*-*") if "12bit" not in file.name)
    if not files:
        pytest.skip("the folder of outside test images is absent")
    for file in files:
        expected = as_pillow_reads(file)
        assert largest_difference(probe("image", file, 0), expected) <= 1, file.name
        for name in ["bilinear", "bicubic"]:
            ours = probe("image", file, 224, 0.875, name)
            assert largest_difference(ours, evaluated(expected, 0.875, name)) <= 2, file.name


@pytest.mark.parametrize(
    ("ending", "mode", "options"),
    [
        *[("bmp", mode, {}) for mode in ["1", "L", "P", "RGB", "RGBA"]],
        *[("tif", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"]],
        *[("tif", "RGB", {"compression": kind}) for kind in ["tiff_lzw", "tiff_deflate", "jpeg"]],
        ("tif", "1", {"compression": "group4"}),
        ("jpg", "CMYK", {}),
        *[("ppm", mode, {}) for mode in ["1", "L", "RGB"]],
        *[("gif", mode, {}) for mode in ["L", "RGB"]],
        ("gif", "P", {"interlace": False, "transparency": 3}),
        ("png", "LA", {}),
        ("webp", "RGB", {"lossless": True}),
    ],
)
def test_what_pillow_writes(ending, mode, options, probe, tmp_path):
    file = tmp_path / f"image.{ending}"
    noise(37, 22).convert(mode).save(file, **options)
    assert largest_difference(probe("image", file, 0), as_pillow_reads(file)) <= 1


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif"])
def test_every_orientation(ending, probe, tmp_path):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        file = tmp_path / f"{orientation}.{ending}"
        noise(37, 22).save(file, exif=exif)
        assert largest_difference(probe("image", file, 0), as_pillow_reads(file)) <= 1, orientation


@pytest.mark.parametrize(
    ("name", "amount", "tolerance"),
    [
        ("adjust_brightness", 1.3, 1),
        ("adjust_contrast", 0.6, 1),
        ("adjust_saturation", 1.7, 1),
        ("adjust_sharpness", 1.8, 1),
        ("adjust_hue", -0.2, 1),
        ("solarize", 100, 0),
        ("posterize", 3, 0),
        ("autocontrast", None, 1),
        ("equalize", None, 0),
    ],
)
def test_effects_are_torchvisions(name, amount, tolerance, probe, tmp_path):
    image = noise(9, 7).resize((90, 70), Image.Resampling.BILINEAR)
    image.save(tmp_path / "image.png")
    amounts = [] if amount is None else [amount]
    if name == "adjust_hue":  # Pillow keeps a hue in eight bits; tensors are exact.
        expected = functional.to_pil_image(
            functional.adjust_hue(functional.pil_to_tensor(image), amount)
        )
    else:
        expected = getattr(functional, name)(image, *amounts)
    ours = probe("effect", tmp_path / "image.png", name, amount or 0)
    assert largest_difference(ours, expected) <= tolerance
