"""Each metric against the call of scikit-learn that docs/metrics.md names."""

import csv
import io
import json
import os
import pathlib
import subprocess

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import calibration, metrics

PROBE = pathlib.Path(os.environ["RESIDUA_PROGRAMS"]) / "residua_metrics_probe"
MEANS = {
    "precision": "macro_precision",
    "recall": "macro_recall",
    "f1": "macro_f1",
    "auc": "auc",
    "average_precision": "mean_average_precision",
}
RANKED = ["auc", "mean_average_precision"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def score(task, outputs, truth, images=None):
    losses = np.linspace(0.1, 3, len(outputs)) ** 2
    rows = [
        {
            "outputs": row.tolist(),
            "label": int(true) if task == "classify" else 0,
            "targets": [] if task == "classify" else [None if np.isnan(t) else t for t in true],
            "loss": loss,
        }
        for row, true, loss in zip(outputs, truth, losses, strict=True)
    ]
    names = [str(i) for i in range(outputs.shape[1])]
    given = {"task": task, "names": names, "images": images or len(rows), "rows": rows}
    done = subprocess.run(
        [PROBE], input=json.dumps(given), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["loss"] == pytest.approx(losses.mean(), abs=1e-9)
    assert result["headline_metric"] in result["metrics"]
    assert result["intervals"].keys() == (result["metrics"].keys() if len(rows) >= 5 else set())
    for name, (low, high) in result["intervals"].items():
        assert low <= result["metrics"][name] <= high
    return result


def columns(result, prefix):
    rows = csv.DictReader(io.StringIO(result["image_rows"]))
    names = [prefix + entry["label"] for entry in result["per_class"]]
    return np.array([[float(row[name] or "nan") for name in names] for row in rows])


def probabilities_of(result, expected):
    """Ours decide the ties, as a last bit that differs would make or break one."""
    ours = columns(result, "probability_")
    np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-300)
    return ours


def assert_same(ours, expected):
    defined = {name: value for name, value in expected.items() if not np.isnan(value)}
    assert ours == pytest.approx(defined, abs=1e-9, rel=0)


def check_classes(result, expected):
    for entry, wanted in zip(result["per_class"], expected, strict=True):
        assert_same({k: v for k, v in entry.items() if k not in ("label", "top1")}, wanted)


def mean_of(classes, key):
    values = [each[key] for each in classes if not np.isnan(each.get(key, np.nan))]
    return np.mean(values) if values else np.nan


def against_the_rest(true, predicted, probability):
    if len(true) == 0:
        return {"images": 0}
    return {
        "images": true.sum(),
        "precision": metrics.precision_score(true, predicted, zero_division=np.nan),
        "recall": metrics.recall_score(true, predicted, zero_division=np.nan),
        "f1": metrics.f1_score(true, predicted, zero_division=np.nan),
        "auc": metrics.roc_auc_score(true, probability),
        "average_precision": (
            metrics.average_precision_score(true, probability) if true.any() else np.nan
        ),
    }


def calibration_error(outcome, probability):
    frequency, mean = calibration.calibration_curve(outcome, probability, n_bins=15, pos_label=True)
    counts = np.bincount(np.searchsorted(np.linspace(0, 1, 16)[1:-1], probability))
    return np.average(np.abs(frequency - mean), weights=counts[counts > 0])


def blurred(random, signal, seed):
    """Gives distinct logits, whole numbers with many ties, or ones so large that they saturate."""
    logits = signal + random.normal(size=signal.shape)
    return [logits, logits.round(), 40 * logits, 0 * logits][seed % 4]


def classified(seed):
    random = np.random.default_rng(seed)
    classes = [2, 3, 5, 7, 15][seed % 5]
    shares = random.dirichlet(np.full(classes, 0.6))
    labels = random.choice(classes, size=[1, 12, 150][seed % 3], p=shares)
    return blurred(random, 1.5 * np.eye(classes)[labels], seed), labels


def labelled(seed):
    random = np.random.default_rng(seed)
    targets = (random.random(([6, 40, 150][seed % 3], 6)) < [0.5, 0.2, 0.05, 0, 1, 0.5]) * 1.0
    logits = blurred(random, 2 * targets - 1.5, seed)
    targets[random.random(targets.shape) < [0, 0.3, 0.1, 0.1, 0.1, 1]] = np.nan
    return logits, targets


@pytest.mark.parametrize("seed", range(30))
def test_classifying(seed):
    logits, labels = classified(seed)
    result = score("classify", logits, labels)
    probability = probabilities_of(result, special.softmax(logits, axis=1))
    predicted = logits.argmax(axis=1)
    every = np.arange(logits.shape[1])
    classes = [against_the_rest(labels == i, predicted == i, probability[:, i]) for i in every]
    check_classes(result, classes)

    macro = {"labels": every, "average": "macro", "zero_division": np.nan}
    expected = {
        "top1": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "macro_precision": metrics.precision_score(labels, predicted, **macro),
        "macro_recall": metrics.recall_score(labels, predicted, **macro),
        "macro_f1": metrics.f1_score(labels, predicted, **macro),
        "auc": mean_of(classes, "auc"),
        "mean_average_precision": mean_of(classes, "average_precision"),
        "calibration_error": calibration_error(predicted == labels, probability.max(axis=1)),
    }
    if len(every) > 5:
        # scikit-learn gives a tie to the later class, so it gets the classes in reverse.
        expected["top5"] = metrics.top_k_accuracy_score(
            every[-1] - labels, logits[:, ::-1], k=5, labels=every
        )
    assert_same(result["metrics"], expected)
    matrix = metrics.confusion_matrix(labels, predicted, labels=every)
    assert result["confusion_matrix"] == matrix.tolist()
    if len(set(labels)) == len(every) > 2:
        whole = metrics.roc_auc_score(labels, probability, multi_class="ovr")
        assert result["metrics"]["auc"] == pytest.approx(whole, abs=1e-9)

    large = score("classify", logits, labels, images=4_000_000)
    assert_same(large["metrics"], {k: v for k, v in expected.items() if k not in RANKED})


@pytest.mark.parametrize("seed", range(12))
def test_multilabel(seed):
    logits, targets = labelled(seed)
    result = score("multilabel", logits, targets)
    probability = probabilities_of(result, special.expit(logits))
    np.testing.assert_array_equal(columns(result, "true_"), targets)
    known = [
        (true[~np.isnan(true)] == 1, given[~np.isnan(true)])
        for true, given in zip(targets.T, probability.T, strict=True)
    ]
    classes = [against_the_rest(true, given > 0.5, given) for true, given in known]
    check_classes(result, classes)
    expected = {name: mean_of(classes, key) for key, name in MEANS.items()}
    errors = [calibration_error(true, given) for true, given in known if len(true) > 0]
    assert_same(result["metrics"], expected | {"calibration_error": np.mean(errors)})

    large = score("multilabel", logits, targets, images=4_000_000)
    assert_same(large["metrics"], {k: v for k, v in expected.items() if k not in RANKED})
    np.testing.assert_array_equal(columns(large, "true_"), targets)
    np.testing.assert_array_equal(columns(large, "predicted_"), probability > 0.5)


@pytest.mark.parametrize("images", [1, 2, 9, 200])
def test_regression(images):
    random = np.random.default_rng(images)
    targets = random.normal([0, 1e7, 0.1, 0, 3], [1, 2, 0, 1, 100], size=(images, 5))
    outputs = targets + random.normal(size=targets.shape)
    targets[random.random(targets.shape) < [0, 0.2, 0.2, 1, 0.5]] = np.nan
    result = score("regression", outputs, targets)
    np.testing.assert_array_equal(columns(result, "predicted_"), outputs)
    expected = []
    for column, given in zip(targets.T, outputs.T, strict=True):
        pair = column[~np.isnan(column)], given[~np.isnan(column)]
        expected.append({"images": len(pair[0])})
        if len(pair[0]) > 0:
            expected[-1]["mae"] = metrics.mean_absolute_error(*pair)
            expected[-1]["rmse"] = metrics.root_mean_squared_error(*pair)
        if len(set(pair[0])) > 1:
            expected[-1]["r2"] = metrics.r2_score(*pair)
    check_classes(result, expected)
    assert_same(result["metrics"], {key: mean_of(expected, key) for key in ["mae", "rmse", "r2"]})


@pytest.mark.parametrize("step", [1e-9, 1])
def test_the_areas_under_the_thinned_curves_are_the_metrics(step):
    random = np.random.default_rng(0)
    labels = random.choice(3, size=3000, p=[0.7, 0.25, 0.05])
    logits = ((np.eye(3)[labels] + random.normal(size=(3000, 3))) / step).round() * step
    result = score("classify", logits, labels)
    mean = {key: result["metrics"][name] for key, name in MEANS.items()}
    for curves, scores in zip(result["curves"], [mean, *result["per_class"]], strict=True):
        roc = metrics.auc(curves["false_positive_rate"], curves["true_positive_rate"])
        assert roc == pytest.approx(scores["auc"], abs=0.003)
        precision = metrics.auc(curves["recall"], curves["precision"])
        assert precision == pytest.approx(scores["average_precision"], abs=0.003)
        assert max(len(curves["recall"]), len(curves["false_positive_rate"])) < 700


@pytest.mark.parametrize(("right", "images"), [(100, 100), (97, 100), (140, 200), (950, 1000)])
def test_the_interval_of_top1_is_the_mid_p_binomial_one(right, images):
    labels = np.arange(images) % 2
    predicted = np.where(np.arange(images) < right, labels, 1 - labels)
    low, high = score("classify", np.eye(2)[predicted], labels)["intervals"]["top1"]

    def limit(tail):
        def excess(p):
            return stats.binom.sf(right, images, p) + stats.binom.pmf(right, images, p) / 2 - tail

        return optimize.brentq(excess, 0, 1) if excess(1) > 0 else 1

    expected = [limit(0.025), limit(0.975)]
    assert [low, high] == pytest.approx(expected, abs=0.12 * (expected[1] - expected[0]))
