"""Data sets as Python's own libraries write them."""

import io
import json
import pathlib
import pickle
import re
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("container", [list, np.array, lambda labels: list(np.array(labels))])
def test_cifar_pickles(protocol, container, residua, tmp_path):
    pixels = np.random.default_rng(1).integers(256, size=(1, 3072), dtype="u1")
    (tmp_path / "set").mkdir()
    for name, contents in {
        "train": {b"data": pixels, b"fine_labels": container([42])},
        "meta": {"fine_label_names": [f"kind {number}" for number in range(100)]},
    }.items():
        (tmp_path / "set" / name).write_bytes(pickle.dumps(contents, protocol))
    assert residua("data", "preview", "set", "--augment", "none")["labels"] == ["kind 42"]
    shown = np.array(Image.open(tmp_path / "preview.png"))[4:100:3, 4:100:3]
    assert (shown == pixels.reshape(3, 32, 32).transpose(1, 2, 0)).all()


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_dialects(dialect, residua, tmp_path):
    image = io.BytesIO()
    Image.new("RGB", (5, 4)).save(image, "JPEG")
    with tarfile.open(tmp_path / "shard.tar.gz", "w:gz", format=dialect) as archive:
        for number in range(3):
            for ending, contents in [("jpg", image.getvalue()), ("cls", b"%d" % (number % 2))]:
                member = tarfile.TarInfo(f"{'é' * 60}/{'n' * 40}{number}.{ending}")
                member.size = len(contents)
                archive.addfile(member, io.BytesIO(contents))
    check = residua("data", "check", "shard.tar.gz")
    assert check["splits"]["train"]["images_per_class"] == [2, 1]


def png_of(level):
    image = io.BytesIO()
    Image.new("L", (5, 4), level).save(image, "PNG")
    return image.getvalue()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("zip64", [False, True])
def test_zip_dialects(method, zip64, residua, tmp_path, monkeypatch):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
        monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    with zipfile.ZipFile(tmp_path / "set.zip", "w", method) as archive:
        archive.comment = b"a comment"
        archive.mkdir("plants")
        for number, name in enumerate(["fougère", "moss", "moss"]):
            archive.writestr(f"plants/{name}/{number}.png", png_of(number))
    check = residua("data", "check", "set.zip")
    assert check["classes"] == ["fougère", "moss"]
    assert check["splits"]["train"]["images_per_class"] == [1, 2]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: pixels,
        lambda pixels: pixels.transpose(0, 3, 1, 2).copy(),
        lambda pixels: (pixels / 255).astype("f4"),
        lambda pixels: pixels.astype("u2") * 257,
    ],
)
def test_numpy_arrays(save, convert, residua, tmp_path):
    pixels = np.random.default_rng(1).integers(256, size=(1, 32, 32, 3), dtype="u1")
    save(tmp_path / "set.npz", x_train=convert(pixels), y_train=np.array(["fougère"]))
    assert residua("data", "preview", "set.npz", "--augment", "none")["labels"] == ["fougère"]
    assert (np.array(Image.open(tmp_path / "preview.png"))[4:100:3, 4:100:3] == pixels[0]).all()


def test_the_manuals_conversion_of_parquet(residua, tmp_path, monkeypatch):
    manual = (pathlib.Path(__file__).resolve().parents[2] / "docs/data.md").read_text()
    features = {"info": {"features": {"label": {"names": ["fern", "moss"]}}}}
    images = [{"bytes": png_of(number), "path": None} for number in range(3)]
    table = pa.table(
        {"image": images, "label": [1, 0, 1]}, metadata={"huggingface": json.dumps(features)}
    )
    (tmp_path / "data").mkdir()
    pq.write_table(table, tmp_path / "data/train-00000-of-00001.parquet")
    monkeypatch.chdir(tmp_path)
    exec(re.search("```python\n(.*?)```", manual, re.DOTALL)[1], {})
    check = residua("data", "check", "folders")
    assert check["classes"] == ["fern", "moss"]
    assert check["splits"]["train"]["images_per_class"] == [1, 2]
