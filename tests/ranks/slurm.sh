#!/usr/bin/env bash
# Starts a one-node Slurm on loopback inside a network namespace, and trains under it: with the
# shipped job script, through a signal and a requeue, and with srun. It needs root, Debian's
# slurm-wlm, munge and libpmix-dev, an MPI's mpirun on PATH, and a built Residua.
set -euo pipefail

root=$(dirname "$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")")
if [[ -z ${RESIDUA_IN_NAMESPACE:-} ]]; then
  # With its own process numbers, so that every daemon ends when this script does.
  RESIDUA_IN_NAMESPACE=1 exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
hostname localhost
ip link set lo up
# Name lookups and Open MPI want an interface besides loopback. This one leads nowhere.
ip link add wire type veth peer name other
ip address add 10.231.1.1/24 dev wire
ip link set wire up
ip link set other up

work=$(mktemp -d)
trap 'tail -n 20 "$work"/*.log "$work"/*.out; rm -rf "$work"' ERR
cd "$work"
chmod 755 .
export PATH="$root/build/bin:$PATH" SLURM_CONF=$work/slurm.conf RESIDUA_CACHE=$work/cache
head -c 128 /dev/urandom >munge.key
chmod 600 munge.key
munged --force --key-file munge.key --socket "$work/munge" --pid-file munge.pid --seed-file seed \
  --log-file munge.log
cat >slurm.conf <<CONFIG
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$work/munge,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
CONFIG
echo "CgroupPlugin=cgroup/v1" >cgroup.conf
mkdir state spool
slurmctld
slurmd

within() {
  local seconds=$1
  shift
  until "$@" 2>/dev/null; do
    ((seconds-- > 0)) || return 1
    sleep 1
  done
}

flags=(--model resnet20 --batch-size 32 --steps 150 --device cpu)
job=$(sbatch --parsable --ntasks 2 --output job.out "$root/examples/slurm-job.sh" "${flags[@]}" \
  --out batch --json batch.json)
within 60 grep -q '^output' job.out
scancel --batch --signal USR1 "$job"
within 60 grep -q '^stopped' job.out
within 180 grep -q '"finished": true' batch.json
grep -q '^resuming' job.out
grep -q '"ranks": 2' batch.json
echo "the job script saved on a signal, queued itself again and finished"

interface=pmi2
[[ $(mpirun --version) == *"Open MPI"* ]] && interface=pmix
srun --ntasks 2 --mpi $interface residua train "${flags[@]}" --out direct --json direct.json >srun.out
cmp batch/model.safetensors direct/model.safetensors
echo "srun --mpi $interface gave the same weights"

srun --ntasks 2 --mpi none residua train 2>refused.out && false
grep -q -e '--mpi=pmix' refused.out
echo "srun --mpi none was refused"
rm -rf "$work"
