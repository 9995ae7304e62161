"""What a job script's variables do to the ranks' cores and to MPI."""

import os

import pytest

BENCH = (
    "bench --model resnet20 --batch-size 2 --image-size 8 --steps 1 --device cpu --json result.json"
)
needs_two_cores = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2, reason="there is only one core"
)


def masks_of(process):
    return {
        frozenset(os.sched_getaffinity(int(thread)))
        for thread in os.listdir(f"/proc/{process}/task")
    }


@needs_two_cores
@pytest.mark.parametrize("name", ["OMP_PLACES=cores", "OMP_PROC_BIND=true"])
def test_openmps_binding_does_not_put_all_ranks_on_one_core(cluster, name):
    cluster.variables |= dict([name.split("=")])
    job = cluster.launch("-np 2", "nproc")
    assert job.finish() == 0
    assert set(job.out.read_text().split()) == {str(len(os.sched_getaffinity(0)))}

    job = cluster.launch(
        "-np 2", "train --data data --image-size 12 --device cpu --epochs 100000 --out run"
    )
    job.until_training()
    job.until(lambda: "epoch" in job.out.read_text().split("output ")[1])
    # This covers MPI's threads and the watchdog's too.
    first, second = (frozenset().union(*masks_of(job.rank(rank))) for rank in range(2))
    assert not first & second


@needs_two_cores
def test_a_job_without_a_cpuset_keeps_to_its_cores(cluster):
    if len(os.sched_getaffinity(0)) < os.cpu_count():
        pytest.skip("this process has a cpuset")
    cluster.variables["SLURM_CPUS_PER_TASK"] = "1"
    assert cluster.start(cluster.program, *BENCH.split()).result()["threads"] == 1


def test_mpi_is_told_to_leave_gpus_and_cores_alone(cluster):
    names = ["MPICH_GPU_SUPPORT_ENABLED", "MV2_ENABLE_AFFINITY", "MVP_ENABLE_AFFINITY"]
    source = cluster.folder / "module.c"
    shown = "".join(f'fprintf(stderr, "[%s]", getenv("{name}"));' for name in names)
    source.write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        f"__attribute__((constructor)) static void loaded(void) {{ {shown} }}\n"
    )
    compiling = [os.environ["CXX"], "-xc", "-shared", "-fPIC", source, "-o", "module.so"]
    assert cluster.start(*compiling).finish() == 0
    cluster.variables |= dict.fromkeys(names, "1") | {"PMI_RANK": "0", "PMI_SIZE": "2"}
    cluster.variables["RESIDUA_MPI_MODULE"] = str(cluster.folder / "module.so")
    job = cluster.start(cluster.program, *BENCH.split())
    job.finish()
    assert "[0][0][0]" in job.err.read_text()
