"""TFRecords, to and from TensorFlow."""

import numpy as np
import tensorflow as tf


def png(value):
    return tf.io.encode_png(np.full((40, 60, 3), value, "u1")).numpy()


def test_tensorflow_reads_what_pack_writes(residua, tmp_path):
    for value in range(12):
        file = tmp_path / "set" / ["cat", "dog"][value % 2] / f"{value}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(png(value))
    residua("data", "pack", "set", "--out", "records", "--shards", 2, "--shrink", 20)
    schema = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
        "image/class/text": tf.io.FixedLenFeature([], tf.string),
    }
    seen = {}
    for record in tf.data.TFRecordDataset(sorted(map(str, tmp_path.glob("records/train-*-of-*")))):
        example = tf.io.parse_single_example(record, schema)
        image = tf.io.decode_jpeg(example["image/encoded"], channels=3).numpy()
        assert image.shape == (20, 30, 3)
        seen[image[0, 0, 0]] = example["image/class/label"].numpy(), example["image/class/text"]
    assert seen == {value: [(1, b"cat"), (2, b"dog")][value % 2] for value in range(12)}


def test_we_read_a_tfds_folder_that_tensorflow_wrote(residua, tmp_path):
    (tmp_path / "dataset_info.json").write_text('{"splits": [{"name": "test"}]}')
    (tmp_path / "label.labels.txt").write_text("ant\nbee\ncow\n")
    with tf.io.TFRecordWriter(str(tmp_path / "set-test.tfrecord-00000-of-00001")) as writer:
        for label in [1, 2, 2]:
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(png(label))
            example.features.feature["label"].int64_list.value.append(label)
            example.features.feature["box"].float_list.value.extend([0.5] * 3000)
            writer.write(example.SerializeToString())
    check = residua("data", "check", ".")
    assert check["classes"] == ["ant", "bee", "cow"]
    assert check["splits"]["val"]["images_per_class"] == [0, 1, 2]
