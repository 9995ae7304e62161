"""Data sets as Python's own libraries write them."""

import io
import pickle
import tarfile

import numpy as np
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
