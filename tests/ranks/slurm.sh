#!/usr/bin/env bash
# Starts a Slurm of two nodes inside network namespaces, and trains under it: with the shipped job
# script, through a signal and a requeue and through scancel, and with srun. It needs root, Debian's
# slurm-wlm, munge and libpmix-dev, an MPI's mpirun on PATH, and a built Residua.
set -euo pipefail

root=$(dirname "$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")")
if [[ -z ${RESIDUA_IN_NAMESPACE:-} ]]; then
  # With its own process numbers, so that every daemon ends when this script does.
  RESIDUA_IN_NAMESPACE=1 exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
hostname alpha
mount -t tmpfs none /run
mount -t sysfs none /sys
ip netns add beta
ip link add wire type veth peer name wire netns beta
ip address add 10.231.1.1/24 dev wire
ip -n beta address add 10.231.1.2/24 dev wire
for link in lo wire; do
  ip link set $link up
  ip -n beta link set $link up
done

work=$(mktemp -d)
trap 'tail -n 20 "$work"/*.log "$work"/*.out; rm -rf "$work"' ERR
cd "$work"
chmod 755 .
printf '127.0.0.1 localhost\n10.231.1.1 alpha\n10.231.1.2 beta\n' >hosts
mount --bind hosts /etc/hosts
# Or the two nodes would find each other through shared memory.
export UCX_TLS=tcp,self FI_PROVIDER=tcp OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self
export PATH="$root/build/bin:$PATH" SLURM_CONF=$work/slurm.conf RESIDUA_CACHE=$work/cache
head -c 128 /dev/urandom >munge.key
chmod 600 munge.key
munged --force --key-file munge.key --socket "$work/munge" --pid-file munge.pid --seed-file seed \
  --log-file munge.log
cat >slurm.conf <<CONFIG
ClusterName=test
SlurmctldHost=alpha
AuthInfo=socket=$work/munge,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool-%n
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd-%n.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
NodeName=alpha,beta CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
CONFIG
echo "CgroupPlugin=cgroup/v1" >cgroup.conf
mkdir state spool-alpha spool-beta
slurmctld
slurmd
ip netns exec beta unshare --uts --ipc sh -c 'hostname beta && slurmd'

within() {
  local seconds=$1
  shift
  until "$@" 2>/dev/null; do
    ((seconds-- > 0)) || return 1
    sleep 1
  done
}

flags=(--model resnet20 --batch-size 32 --steps 150 --device cpu --threads 1 --deterministic)
job=$(sbatch --parsable --nodes 1 --ntasks 2 --output job.out "$root/examples/slurm-job.sh" "${flags[@]}" \
  --json batch.json)
within 60 grep -q '^output' job.out
scancel --batch --signal USR1 "$job"
within 60 grep -q '^stopped' job.out
within 180 grep -q '"finished": true' batch.json
grep -q '^resuming' job.out
grep -q '"ranks": 2' batch.json
echo "the job script saved on a signal, queued itself again and finished"

# A step takes seconds here, which is longer than a launcher waits before it kills its ranks.
slow=(--model resnet18 --image-size 448 --batch-size 8 --steps 4 --val-images 0 --device cpu
  --threads 1 --deterministic)
has_left_the_queue() { [[ -z $(squeue --noheader --jobs "$1") ]]; }
residua launch -np 2 train "${slow[@]}" --out whole >whole.out
for nodes in 1 2; do
  out=cancelled-$nodes
  job=$(sbatch --parsable --nodes $nodes --ntasks 2 --output $out.out "$root/examples/slurm-job.sh" \
    "${slow[@]}" --out $out)
  within 60 grep -q '^output' $out.out
  scancel "$job"
  within 60 has_left_the_queue "$job"
  grep -q '^stopped .* and saved' $out.out
  residua launch -np 2 train "${slow[@]}" --out $out >>$out.out
  cmp whole/model.safetensors $out/model.safetensors
  echo "on $nodes nodes, scancel saved the run, which then ended with the unbroken run's weights"
done

interface=pmi2
[[ $(mpirun --version) == *"Open MPI"* ]] && interface=pmix
srun --nodes 1 --ntasks 2 --mpi $interface residua train "${flags[@]}" --out direct --json direct.json >srun.out
cmp runs/job-*/model.safetensors direct/model.safetensors
echo "srun --mpi $interface gave the same weights"

srun --ntasks 2 --mpi none residua train 2>refused.out && false
grep -q -e '--mpi=pmix' refused.out
echo "srun --mpi none was refused"
rm -rf "$work"
