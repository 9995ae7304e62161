"""Reads --mllog's file with MLPerf's own parser."""

import json

from mlperf_logging.compliance_checker import mlp_parser

TRAIN = "residua train --model resnet20 --data synthetic --val-data synthetic --val-images 8"
TRAIN += " --classes 2"
TRAIN += " --image-size 8 --batch-size 4 --device cpu --out run --mllog run.log --json result.json"


def events_in(file):
    lines, errors = mlp_parser.parse_file(file, ruleset="5.0.0")
    assert errors == []
    assert len(lines) == len(file.read_text().splitlines())
    return lines


def test_a_run_that_reaches_its_target(shell, tmp_path):
    shell(f"{TRAIN} --steps 4 --eval-at-steps 2 --target-accuracy 0 --lr 0.25 --seed 7")
    events = events_in(tmp_path / "run.log")
    values = {event.key: event.value["value"] for event in events}
    assert [event.key for event in events if event.key.endswith(("_start", "_stop"))] == (
        [
            "init_start",
            "init_stop",
            "run_start",
            "epoch_start",
            "eval_start",
            "eval_stop",
            "epoch_stop",
            "run_stop",
        ]
    )
    assert values["eval_accuracy"] == json.loads((tmp_path / "result.json").read_text())["val_top1"]
    assert (values["global_batch_size"], values["opt_base_learning_rate"], values["seed"]) == (
        4,
        0.25,
        7,
    )
    assert events[-1].value["metadata"]["status"] == "success"
    assert [event.timestamp for event in events[:11]] == sorted(
        event.timestamp for event in events[:11]
    )
    assert not [key for key in values if key.startswith("submission")]


def test_a_resumed_run_adds_to_its_log_and_no_other_file_is_replaced(shell, tmp_path):
    shell(f"{TRAIN} --steps 2 && {TRAIN} --steps 4 --extend")
    stops = [event for event in events_in(tmp_path / "run.log") if event.key == "run_stop"]
    assert [stop.value["metadata"]["status"] for stop in stops] == ["aborted"] * 2
    (tmp_path / "run.log").write_text("my notes")
    assert "--mllog" in shell(f"{TRAIN} --steps 6 --extend", code=2)
    assert (tmp_path / "run.log").read_text() == "my notes"
