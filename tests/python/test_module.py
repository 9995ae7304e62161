"""The module gives what the program gives."""

import inspect
import os
import pathlib
import shutil

import numpy as np
import onnxruntime
import pandas
import pytest
import residua
from PIL import Image
from safetensors.numpy import load_file


def arrays_of(kind, colours):
    images, labels = colours
    names = np.array(["red", "green", "blue"])[labels]
    targets = np.stack([labels * 10.0, images.mean((1, 2, 3))], 1)
    return {
        "grey": (images[..., 0], labels, {}),
        "names": (images, names, {"val_split": 0.25}),
        "deep": (images.astype("u2") * 13, labels + 1, {"mixup": 0.2}),
        "bands": (np.tile(images, 2).astype("f4") - 40, targets, {"task": "regression"}),
        "tags": (np.asfortranarray(images), np.eye(3, dtype=bool)[labels], {"task": "multilabel"}),
    }[kind]


@pytest.mark.filterwarnings("ignore:the weights were trained on")
@pytest.mark.parametrize("kind", ["grey", "names", "deep", "bands", "tags"])
def test_arrays_train_to_the_same_file_as_their_npz(kind, colours, program):
    images, labels, options = arrays_of(kind, colours)
    options |= {"epochs": 2, "batch_size": 16}
    np.savez("set.npz", images=np.ascontiguousarray(images), labels=labels)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    theirs = program("train", "--data", "set.npz", "--out", "theirs", *flags)
    run = residua.train((images, labels), **options)
    assert run.weights.read_bytes() == pathlib.Path(theirs["weights"]).read_bytes()
    assert run.metrics == theirs["metrics"]

    model = residua.load(run.weights)
    rows = program("predict", "--weights", run.weights, "--data", "set.npz", "--embeddings=e.npy")
    np.testing.assert_array_equal(model.embed(images), np.load("e.npy"))
    np.testing.assert_array_equal(model.predict(data="set.npz"), model.predict(images))
    if model.task == "classify":
        expected = [row["probability"] for row in rows["predictions"]]
        np.testing.assert_allclose(model.predict(images).max(1), expected, rtol=1e-4)
    else:
        key = "values" if model.task == "regression" else "probabilities"
        expected = [[row[key][name] for name in model.classes] for row in rows["predictions"]]
        np.testing.assert_allclose(model.predict(images), expected, rtol=1e-4, atol=1e-6)
    scores = program("eval", "--weights", run.weights, "--data", "set.npz")
    evaluation = model.evaluate((images, labels))
    assert (evaluation.metrics, evaluation.intervals) == (scores["metrics"], scores["intervals"])


def test_validation_arrays_a_recipe_and_the_history(colours, capfd):
    images, labels = colours
    pathlib.Path("recipe.yaml").write_text("epochs: 5\nbatch-size: 16\nlr: 0.02\n")
    events = []
    run = residua.train(
        (images[:64], pandas.Series(labels[:64]).astype(str)),
        val_data=(images[64:], [str(label) for label in labels[64:]]),
        config="recipe.yaml",
        epochs=2,
        lr=None,
        image_size=(8, 10),
        callback=events.append,
    )
    assert (run["steps"], run["val_images"], run["image_shape"]) == (8, 32, [8, 10, 3])
    assert [event.done for event in events if event.kind == "step"] == list(range(1, 9))
    assert run.history == [event.figures for event in events if event.kind == "epoch"]
    assert run.history[-1]["val_top1"] == run.metrics["top1"]
    assert run.best_weights.is_file()
    assert capfd.readouterr() == ("", "")


def test_arrays_displace_the_data_of_a_config_file(colours):
    pathlib.Path("old.yaml").write_text("data: other-images\nval-split: 0.5\n")
    held_out = colours[0][:9] // 2, colours[1][:9]
    run = residua.train(colours, val_data=held_out, config="old.yaml", epochs=1)
    assert run["val_images"] == 9
    assert "other-images" not in (run.out / "config.yaml").read_text()


def test_options_that_would_have_no_effect_are_refused(colours, weights):
    with pytest.raises(residua.UsageError, match="--val-images: applies only to a data set"):
        residua.load(weights).predict(colours[0], val_images=10)
    with pytest.raises(residua.UsageError, match="--decode"):
        residua.load(weights, device="cpu", decode="gpu")


def test_a_data_frames_columns_are_matched_by_name(colours):
    images, labels = colours
    frame = pandas.DataFrame({"mass": 1000.0 * labels, "length": -labels})
    model = residua.load(residua.train((images, frame), task="regression", epochs=1).weights)
    assert model.classes == ["mass", "length"]
    expected = model.evaluate((images, frame.to_numpy())).metrics
    assert model.evaluate((images, frame[["length", "mass"]])).metrics == expected
    with pytest.raises(residua.DataError, match="a name of its own"):
        model.evaluate((images, frame[["mass", "mass"]]))
    one_hot = pandas.get_dummies(np.array(["red", "green", "blue"])[labels])
    run = residua.train((images, one_hot), steps=1)
    assert residua.load(run.weights).classes == ["blue", "green", "red"]
    assert "steps" in run


def test_what_is_probably_misread_is_warned_of_or_refused(colours, weights):
    images, labels = colours
    model = residua.load(weights)
    with pytest.warns(residua.ResiduaWarning, match="label 1 is taken for class 0"):
        model.evaluate((images, labels + 1))
    with pytest.warns(residua.ResiduaWarning, match="read as 3 grey images"):
        model.predict(images[0].transpose(2, 0, 1))
    with pytest.warns(residua.ResiduaWarning, match="<val_data>.*intensity-range"):
        residua.train(colours, val_data=(images[:9].astype("f4"), labels[:9]), steps=1)
    photo = Image.fromarray(images[0])
    np.testing.assert_array_equal(model.predict([photo]), model.predict(images[:1]))
    with pytest.raises(residua.DataError, match="has the mode P"):
        model.predict([photo.convert("P")])


def test_it_prints_when_asked(colours, capfd):
    residua.train(colours, epochs=1, no_save=True, progress=True)
    assert "epoch 1/1" in capfd.readouterr().err


def test_a_callback_stops_the_run_and_it_resumes_exactly(colours, weights):
    options = {"epochs": 4, "batch_size": 16, "out": "run"}
    stopped = residua.train(colours, callback=lambda event: event.done != 3, **options)
    assert (stopped.finished, stopped["steps"]) == (False, 4)
    with pytest.raises(residua.Error, match="once it has completed an epoch"):
        _ = stopped.weights
    assert not residua.train(colours, time_limit=0, **options).finished
    run = residua.train(colours, time_limit="1m", **options)
    assert run.weights.read_bytes() == weights.read_bytes()
    assert [row["epoch"] for row in run.history] == [1, 2, 3, 4]


def test_one_changed_pixel_makes_another_run(colours):
    images, labels = colours
    edited = images.copy()
    edited[2, 0, 0, 0] ^= 1  # The fingerprint's 64 samples leave this image out.
    options = {"steps": 2, "out": "run"}
    first = residua.train(colours, val_data=colours, **options)
    with pytest.raises(residua.UsageError, match=r"training split has other images.*checksums"):
        residua.train((edited, labels), val_data=colours, **options)
    with pytest.raises(residua.UsageError, match=r"validation split has other images.*--extend"):
        residua.train(colours, val_data=(edited, labels), **options)
    np.savez("set.npz", images=images, labels=labels)
    for same in ((images.copy(), labels), "set.npz"):
        assert residua.train(same, val_data=colours, **options).metrics == first.metrics


def test_folds_on_arrays(colours):
    run = residua.train(colours, folds=2, epochs=1, batch_size=16)
    assert run.metrics["top1"] == np.mean([fold["val_top1"] for fold in run["folds"]])
    with pytest.raises(residua.Error, match="fold-1"):
        _ = run.weights


def test_any_count_of_images_gives_the_same_rows(colours, weights):
    model = residua.load(weights, batch_size=32)
    whole = model.predict(colours[0])
    assert (whole.argmax(1) == colours[1]).all()
    for count in [1, 2, 3, 5, 9, 17, 33, 1]:
        np.testing.assert_allclose(model.predict(colours[0][:count]), whole[:count], atol=1e-5)
    tensors = load_file(weights)
    logits = model.embed(colours[0]) @ tensors["fc.weight"].T + tensors["fc.bias"]
    np.testing.assert_allclose(model.predict(colours[0], logits=True), logits, atol=1e-4)


def test_files_keep_their_rows_even_if_damaged(colours, weights):
    os.mkdir("photos")
    files = ["photos/a.png", "photos/b.png", os.fsdecode(b"photos/caf\xe9.png")]
    for file, image in zip(files, colours[0], strict=False):
        Image.fromarray(image).save(file)
    model = residua.load(weights)
    expected = model.predict(colours[0][:3])
    rows, paths = model.predict("photos", return_paths=True)
    assert paths == files
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_array_equal(
        model.predict(pandas.Series(files[1::-1])), model.predict(colours[0][1::-1])
    )

    pathlib.Path(files[1]).write_text("no image")
    with pytest.raises(residua.DataError, match=r"b\.png"):
        model.predict(pathlib.Path(file) for file in files)
    with pytest.warns(residua.ResiduaWarning, match="skipping") as caught:
        rows = model.predict(files, max_bad_images=1)
    assert caught[0].filename == __file__
    expected[1] = np.nan
    np.testing.assert_array_equal(rows, expected)


def test_floats_on_another_scale_are_warned_of(colours, weights):
    with pytest.warns(residua.ResiduaWarning, match="intensity-range"):
        residua.load(weights).predict(colours[0].astype("f4"))


@pytest.mark.filterwarnings("ignore:the weights were trained on")
def test_a_model_outlives_its_file_and_exports(colours, weights):
    model = residua.load(shutil.copy(weights, "copy.safetensors"))
    with pytest.raises(residua.UsageError, match="would be lost"):
        model.export("copy.safetensors")
    pathlib.Path("copy.safetensors").write_text("gone")
    assert model.evaluate(colours).metrics["top1"] == 1
    session = onnxruntime.InferenceSession(model.export("model.onnx"))
    assert session.get_outputs()[0].shape[1] == len(model.classes)


def test_the_exported_file_is_the_programs(weights, program):
    program("export", "--weights", weights, "--onnx", "theirs.onnx")
    ours = residua.load(weights).export("ours.onnx")
    assert ours.read_bytes() == pathlib.Path("theirs.onnx").read_bytes()


def test_bench_and_its_sweeps():
    result = residua.bench(model="resnet20", batch_size=4, steps=2)
    assert result.verdict == "pass"
    assert result.images_per_second > 0
    sweep = residua.bench(model="resnet20", batch_size=[2, 4], steps=2)
    assert [run["batch_size"] for run in sweep["runs"]] == [2, 4]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x, y: (x.astype("f8"), y), "type float64, and images are uint8, uint16 or float32"),
        (lambda x, y: (x.astype(object), y), "type object"),
        (lambda x, y: (x.reshape(96, -1), y), r"shape \(96, 432\)"),
        (lambda x, y: (x[0], y[:12]), r"as \[image\]"),
        (lambda x, y: (x[:, None], y), r"shape \(96, 1, 12, 12, 3\)"),
        (lambda x, y: (x[:0], y[:0]), "is empty"),
        (lambda x, y: ([x[0], x[1, :5]], y[:2]), "differ in shape"),
        (lambda x, y: (x, y[:5]), "but there are 96 images"),
        (lambda x, y: (x, y * 1j), "type complex128"),
        (lambda x, y: (x, ["a", "b", np.nan] * 32), "row 2 is nan"),
        (lambda x, y: (x, np.where(y == 2, np.nan, y)), "row 2 holds nan, which is no class"),
        (lambda x, y: (x, [0, None, 1] * 32), "row 1 is None"),
        (lambda x, y: (x, np.ma.masked_equal(y, 2)), "masked"),
        (lambda x, y: (x, np.ones((96, 2))), "--task multilabel"),
    ],
)
def test_wrong_arrays_are_refused(colours, change, words):
    with pytest.raises(residua.DataError, match=words):
        residua.train(change(*colours))
    assert not os.listdir()


def test_wrong_options_are_refused_in_the_programs_words(colours, weights, program):
    with pytest.raises(ValueError, match="whole number") as caught:
        residua.train(epochs=0)
    assert program("train", "--epochs", "0") == f"error: {caught.value}\n"
    model = residua.load(weights)
    for call, kind, words in [
        (lambda: residua.train(epoch=1), residua.UsageError, "Did you mean epochs?"),
        (lambda: residua.train(epochs=True), residua.UsageError, "whole number"),
        (lambda: residua.train(serve=8080), residua.UsageError, "only for the residua program"),
        (lambda: residua.train(lr={}), TypeError, "lr: expected a number"),
        (lambda: residua.train(colours[0]), TypeError, r"data=\(images, labels\)"),
        (lambda: residua.train("nowhere"), residua.DataError, "nowhere"),
        (lambda: residua.train(colours, lr=1e30), residua.Error, "diverged"),
        (lambda: residua.load(weights, epochs=1), residua.UsageError, "does not apply"),
        (lambda: model.predict(), residua.UsageError, "no images"),
        (lambda: model.predict(colours[0], threads=1), residua.UsageError, "when the model is"),
        (lambda: model.predict(colours[0], data="a"), residua.UsageError, "given twice"),
        (lambda: model.evaluate(colours, split="test"), residua.UsageError, "by its path"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_the_help_comes_from_the_option_table():
    assert "label_smoothing: Spread this share" in residua.train.__doc__
    assert "label_smoothing" in inspect.signature(residua.train).parameters
    assert "epochs" not in inspect.signature(residua.load).parameters
