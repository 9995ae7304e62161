"""The commands of the cluster guides, scaled down, with every host on this machine."""

import os
import pickle
import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

OPEN_MPI = b"Open MPI" in subprocess.check_output(["mpirun", "--version"])
TINY = "--native image-size=64"
STEP = r"\d+\timages/sec: (\d+\.\d) \+/- \d+\.\d \(jitter = \d+\.\d\)\t(\d+\.\d{3})"
TOTAL = r"total images/sec: (\d+\.\d\d)"


def output(job):
    assert job.finish() == 0, job.err.read_text()
    return job.out.read_text() + job.err.read_text()


def run(cluster, line):
    words = [cluster.program if word == "residua" else word for word in line.split()]
    return output(cluster.start(*words))


def lines(pattern, text):
    return re.findall(f"^{pattern}$", text, re.MULTILINE)


@pytest.fixture
def records(cluster):
    run(cluster, "residua data pack data --out records")
    return "records"


@pytest.fixture
def cifar(cluster):
    generator = np.random.default_rng(1)
    (folder := cluster.folder / "cifar/cifar-10-batches-py").mkdir(parents=True)
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        batch = {
            "data": generator.integers(256, size=(10, 3072), dtype="u1"),
            "labels": [*range(10)],
        }
        (folder / name).write_bytes(pickle.dumps(batch, protocol=4))
    return "--data-dir cifar --batch-size 6 --epochs 2 --model resnet20"


def test_every_horovod_rank_prints_its_own_speed_and_the_total(cluster):
    log = run(
        cluster,
        "mpirun -np 4 residua as tf_cnn_benchmarks --variable_update=horovod --num_gpus=1 --model"
        " resnet50 --batch_size 2 --num_batches 1 --num_warmup_batches 1"
        f" --allow_growth=True {TINY}",
    )
    assert len(lines("Batch size:  8 global", log)) == 4
    assert len(lines("notice: --allow_growth.*", log)) == 1
    steps = lines(STEP, log)
    assert len({loss for _, loss in steps}) > 1
    speeds = sorted(4 * float(speed) for speed, _ in steps)
    assert sorted(map(float, lines(TOTAL, log))) == pytest.approx(speeds, rel=0.2, abs=0.3)


def test_lines_that_ranks_print_at_once_stay_whole(cluster):
    log = run(
        cluster,
        "mpirun -np 2 residua as tf_cnn_benchmarks --variable_update=horovod --data_name=cifar10"
        " --model=trivial --batch_size=1 --num_batches=5000 --display_every=1",
    )
    assert [line for line in lines(".*\t.*", log) if not re.fullmatch(f"Step.*|{STEP}", line)] == []
    assert len(lines(STEP, log)) == 10000


def test_num_gpus_starts_ranks_that_print_as_one(cluster):
    flags = "residua as tf_cnn_benchmarks --data_name=cifar10 --model=resnet20 --batch_size=4"
    flags += " --num_warmup_batches=0 --num_batches=2 --weight_decay=0.1 --num_gpus=4"
    log = run(cluster, f"{flags} --init_learning_rate=0.04 --train_dir=mean")
    assert lines("Devices: +(.*)", log) == ["['/cpu:0', '/cpu:1', '/cpu:2', '/cpu:3']"]
    assert len(lines(TOTAL, log)) == 1
    run(cluster, f"{flags} --init_learning_rate=0.01 --train_dir=sum --variable_update=replicated")
    mean, summed = (
        load_file(cluster.folder / name / "model.safetensors") for name in ["mean", "sum"]
    )
    for name, values in mean.items():
        np.testing.assert_allclose(summed[name], values, atol=1e-5)
    assert lines(TOTAL, run(cluster, f"{flags} --variable_update=independent"))


GLOO = "residua as tf_cnn_benchmarks --model resnet101 --batch_size 2 --variable_update horovod"
GLOO += f" --num_batches 1 --num_warmup_batches 0 {TINY}"


def test_horovodrun_tags_and_copies_the_lines(cluster):
    log = run(
        cluster,
        f"residua as horovodrun -np 2 --gloo -H localhost:2 -p 1212 --output-filename $(x) {GLOO}",
    )
    assert sorted(rank for rank, _ in lines(rf"\[(\d)\]<stdout>:{TOTAL}", log)) == ["0", "1"]
    assert lines("notice: --gloo: .* over MPI .*", log)
    assert lines(TOTAL, (cluster.folder / "$(x)/rank.1/stdout").read_text())


def with_remote_shell(cluster, two_hosts, name):
    """Puts on PATH a remote shell that notes its arguments, and takes ssh's flags."""
    (cluster.folder / "bin").mkdir()
    skip = "while [[ $1 == -* ]]; do [[ $1 == -p ]] && shift; shift; done"
    cluster.script(
        f"bin/{name}", f'echo "$*" >>{cluster.folder}/calls\n{skip}\nexec {two_hosts.shell} "$@"'
    )
    cluster.variables["PATH"] = f"{cluster.folder}/bin:{os.environ['PATH']}"


def test_horovodrun_reaches_its_hosts_on_the_ssh_port(cluster, two_hosts):
    with_remote_shell(cluster, two_hosts, "ssh")
    line = f"{cluster.program} as horovodrun -np 4 --gloo -H alpha:2,beta:2 -p 1212 {GLOO}"
    log = output(cluster.start(two_hosts.shell, "alpha", f"exec {line}"))
    assert len(lines(rf"\[\d\]<stdout>:{TOTAL}", log)) == 4
    assert re.search("-p 1212 .*beta", (cluster.folder / "calls").read_text())


@pytest.mark.parametrize("tool", ["resnet", "resnet_ctl"])
def test_resnet_n_trains_exports_and_predicts(cluster, records, tool):
    start = "mpiexec --allow-run-as-root --bind-to socket" if OPEN_MPI else "mpiexec"
    common = f"-np 2 residua as {tool} --data_dir={records} -b 8 --display_every=1 {TINY}"
    log = run(
        cluster,
        f"{start} {common} --num_iter=1 --iter_unit=epoch --precision=fp16"
        " --export_dir=OUT --dali_mode=GPU",
    )
    assert lines(r"global_step: (\d+) images_per_sec: \d+\.\d", log) == ["1", "2", "3"]
    assert len(lines(r"epoch: 0 time_taken: \d+\.\d", log)) == 1
    log = run(
        cluster,
        f"mpiexec {common} --num_iter=400 --iter_unit=batch --dali_mode=CPU"
        " --tensorboard_dir=TB --log_dir=LOG --use_xla",
    )
    assert len(lines("global_step: .*", log)) == 3
    assert list((cluster.folder / "TB").rglob("events.out.tfevents.*"))
    log = run(cluster, f"residua as {tool} --predict --export_dir=OUT --dali_mode=GPU -b 2")
    assert lines("The loaded model predicts 6 images.", log)


def test_classifier_trainer_gives_each_ranks_speed(cluster, records):
    (cluster.folder / "lars.yaml").write_text(
        "model:\n  optimizer: {name: lars, epsilon: 0, weight_decay: 1.25e-05}\n"
        "  learning_rate: {name: polynomial, initial_lr: 10.8}\ntrain: {epochs: 1}\n"
        "train_dataset: {dtype: bfloat16, batch_size: 4, num_examples: 12, image_size: 64}\n"
    )
    start = "mpirun -np 2" if OPEN_MPI else "mpirun -np 2 -ppn 2 --prepend-rank"
    log = run(
        cluster,
        f"{start} residua as classifier_trainer --mode=train_and_eval --model_type=resnet"
        f" --dataset=imagenet --model_dir=OUT --data_dir={records} --config_file=lars.yaml"
        " --log_steps=2",
    )
    found = lines(r".*TimeHistory: (\S+) seconds, (\S+) examples/second between steps 0 and 2", log)
    assert [float(seconds) * float(speed) for seconds, speed in found] == pytest.approx([8, 8], 0.1)
    assert len(lines(".*Run stats:", log)) == 2
    assert (cluster.folder / "OUT/params.yaml").exists()


def check_cifar_log(log, ranks, last_rate):
    assert len(set(lines(rf"rank = (\d), world_size = {ranks}, device_ids = \d", log))) == ranks
    bars = lines(r"Epoch   \d/  2: .*loss: \d+\.\d{4}, acc: \d+\.\d\d%, lr: (\d\.\d{4})\]", log)
    assert bars == ["0.1000", last_rate]
    assert len(lines(r".* val_loss: \d+\.\d{4}, val_acc: \d+\.\d\d%", log)) == 2
    assert lines(r"Training time: 0:\d\d:\d\d\.\d{6}", log)


def test_kfacs_example_begins_and_ends_as_the_real_one(cluster, cifar):
    real = cluster.program.parents[3] / "shared/data/old-logs/torch_cifar10_resnet.txt"
    if not real.exists():
        pytest.skip("the outside files are not here")
    run(cluster, f"residua as torch_cifar10_resnet --no-cuda --log-dir logs {cifar}")
    kept = r"(rank = .*|Total params: .*|Training time: )(?:\d:\d\d:\d\d\.\d{6})?"
    assert lines(kept, cluster.jobs[-1].out.read_text()) == lines(kept, real.read_text())
    assert len(lines(kept, real.read_text())) == 3


@pytest.mark.parametrize("kfac", ["--kfac-update-freq 0", "--kfac-comm-method mem-opt"])
def test_torch_launch_on_one_node(cluster, cifar, kfac):
    launch = "residua as torch.distributed.launch --nproc_per_node=4"
    check_cifar_log(
        run(cluster, f"{launch} residua as torch_cifar10_resnet {kfac} {cifar}"), 4, "0.1600"
    )


def two_node_line(cluster, cifar):
    return (
        f"{cluster.program} as torch.distributed.launch --nproc_per_node=2 --nnodes=2 --node_rank="
        "${PMI_RANK:-$OMPI_COMM_WORLD_RANK} --master_addr=alpha examples/torch_cifar10_resnet.py"
        f" --kfac-update-freq 0 {cifar}"
    )


def test_torch_launch_on_two_nodes_of_a_job_trains_one_model(cluster, two_hosts, cifar):
    with_remote_shell(cluster, two_hosts, "pbs_tmrsh")
    (cluster.folder / "nodes").write_text("alpha\nbeta\n")
    each = cluster.script("each", f"export PBS_NODEFILE=nodes\n{two_node_line(cluster, cifar)}")
    log = output(two_hosts.launch("", program=each))
    check_cifar_log(log, 4, "0.1600")
    assert len(lines(r" +[23] +beta .*", log)) == 2


def test_torch_launch_elsewhere_gives_the_line_that_replaces_it(cluster, cifar):
    job = cluster.start("env", "PMI_RANK=0", "bash", "-c", two_node_line(cluster, cifar))
    assert job.finish() == 2
    assert (
        "residua launch -np 4 -H alpha:2,HOST2:2 as torch_cifar10_resnet --kfac" in job.errors()[0]
    )


def test_bad_flags_are_reported_once(cluster):
    job = cluster.launch("-np 2", "python3 old/tf_cnn_benchmarks.py --model=overfeat")
    assert job.finish() == 2
    assert len(job.errors()) == 1


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (
            "gpus2",
            "residua {} --num_batches 2 --num_warmup_batches 0 --num_gpus 2"
            " --variable_update replicated",
        ),
        (
            "horovod",
            "mpirun -np 2 residua {} --num_batches 10 --variable_update horovod"
            " --model resnet20 --data_name cifar10",
        ),
    ],
)
def test_logs_of_two_ranks_are_like_the_real_tools(cluster, name, line):
    real = cluster.program.parents[3] / f"shared/data/old-logs/tf_cnn_benchmarks-{name}.txt"
    if not real.exists():
        pytest.skip("the outside files are not here")

    def shape(log):
        without_figures = re.sub(r"\d+\.(\d+)", lambda found: "#." + "#" * len(found[1]), log)
        return sorted(re.sub("TensorFlow: .*", "", without_figures).splitlines())

    run(cluster, line.format("as tf_cnn_benchmarks --device=cpu --data_format=NHWC --batch_size 2"))
    assert shape(cluster.jobs[-1].out.read_text()) == shape(real.read_text())


def test_horovods_benchmark_gives_the_total_of_its_ranks(cluster):
    log = run(
        cluster,
        "residua as horovodrun -np 2 python pytorch_synthetic_benchmark.py --model resnet18"
        " --no-cuda --batch-size 2 --num-warmup-batches 1"
        f" --num-iters 2 --num-batches-per-iter 1 {TINY}",
    )
    speeds = [float(speed) for speed in lines(r".*Iter #\d: (\S+) img/sec per CPU", log)]
    ((total, spread),) = lines(r".*Total img/sec on 2 CPU\(s\): (\S+) \+-(\S+)", log)
    assert len(speeds) == 2
    assert float(total) == pytest.approx(2 * np.mean(speeds), abs=0.2)
    assert float(spread) == pytest.approx(2 * 1.96 * np.std(speeds), abs=0.3)
