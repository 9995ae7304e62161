"""Other tasks, fine-tuning and folds on several ranks."""

import pytest
from targets import TASKS, write_targets
from weights import distance, flat_weights


@pytest.mark.parametrize("task", TASKS)
def test_ranks_learn_and_score_as_one_does(task, cluster):
    data = f"--data {write_targets(cluster.folder / 'data/train', cluster.folder / 't.csv')}"
    flags = f"{data} {TASKS[task]} --val-split 0.25 --steps 3 --sync-bn --mixup 1"
    one, three = (
        cluster.train(n, f"{flags} --batch-size {12 // n} --out {n}").result() for n in [1, 3]
    )
    assert distance(*(flat_weights(cluster.folder / name) for name in "13")) < 1e-4
    assert three["val_loss"] == pytest.approx(one["val_loss"], rel=1e-3)
    scoring = f"eval {cluster.small} {data} --weights 1 --batch-size 5"
    one, three = (cluster.launch(f"-np {ranks}", scoring).result() for ranks in [1, 3])
    assert (three["metrics"], three["intervals"]) == (one["metrics"], one["intervals"])


@pytest.mark.parametrize("frozen", ["--freeze layer2", ""])
def test_ranks_fit_the_head_of_one_and_share_the_frozen_features(frozen, cluster):
    cluster.train(1, "--steps 6 --batch-size 8 --out base").result()
    flags = f"--weights base --new-head {frozen} --augment none --epochs 1 --sync-bn --lr 1e-3"
    for ranks in [1, 2]:
        job = cluster.train(ranks, f"{flags} --batch-size {16 // ranks} --out {ranks}")
        job.result()
        assert "fitted to 48 images" in job.out.read_text()
        assert ("computed once" in job.out.read_text()) == bool(frozen)
    assert distance(*(flat_weights(cluster.folder / name) for name in "12")) < 1e-3


def test_folds_stop_and_go_on_with_other_ranks(cluster):
    flags = "--folds 2 --epochs 1 --out folds"
    assert cluster.train(2, f"{flags} --batch-size 4 --time-limit 0").finish() == 75
    result = cluster.train(1, "--out folds").result()
    assert [(fold["steps"], fold["val_images"]) for fold in result["folds"]] == [(3, 24), (3, 24)]
