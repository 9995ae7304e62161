#!/usr/bin/env bash
# Trains across a PBS job's nodes, and submits itself again until the run has finished:
#   qsub -v CONFIG=recipe.yaml,OUT=runs/NAME pbs-job.sh
# It needs residua and an MPI on PATH. Edit the resources here, so that later jobs get them too.
#PBS -N residua
#PBS -l select=2:ncpus=32:mpiprocs=4:ngpus=4
#PBS -l walltime=12:00:00
#PBS -j oe

cd "${PBS_O_WORKDIR:?}" || exit 1
# PBS gives little warning before the wall time ends, so the run stops itself.
residua launch --require-progress train --config "${CONFIG:?}" --out "${OUT:?}" \
  --time-limit "${LIMIT:=11h50m}"
status=$?

# PBS runs a copy of this file, which it deletes afterwards, but qsub copies it at once.
((status != 75)) || qsub -v "CONFIG=$CONFIG,OUT=$OUT,LIMIT=$LIMIT" "$0"
exit $status
