#!/usr/bin/env bash
# Trains across a Slurm job's nodes, and queues itself again until the run has finished:
#   sbatch --nodes 2 --ntasks-per-node 4 --gpus-per-node 4 --cpus-per-task 8 --time 12:00:00 \
#     slurm-job.sh --data DIR --out runs/NAME
# It needs residua and an MPI on PATH. Without --out, the run's folder is runs/job-JOBID,
# followed by -MODEL if --model is given.
#SBATCH --job-name residua
#SBATCH --requeue
#SBATCH --open-mode append
#SBATCH --signal B:USR1@120

# A requeued job keeps its ID, and so finds the folder again.
export RESIDUA_RUN_NAME=job-$SLURM_JOB_ID
residua launch --max-restarts 2 --require-progress train "$@" &
launcher=$!
cancelled=0
trap 'kill -USR1 $launcher' USR1
trap 'cancelled=1; kill -USR1 $launcher' TERM

# A signal ends wait early.
while kill -0 $launcher 2>/dev/null; do wait $launcher; done
wait $launcher
status=$?

((status != 75 || cancelled)) || scontrol requeue "$SLURM_JOB_ID"
exit $status
