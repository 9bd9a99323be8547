#!/usr/bin/env bash
# One-node Slurm for tests. Needs root and: apt-get install slurm-wlm munge
#   e=$(slurm.sh up DIR) && eval "$e" && sbatch --array=0-3 --wait job.sh; slurm.sh down DIR
# Knobs: RIG_PORT (16817), RIG_NODE_PORT (16818), RIG_CPUS (4), RIG_MEM_MB (4000).
# --mem is enforced by polling RSS each second, not by cgroups.
set -euo pipefail
die() { echo "slurm-rig: $*" >&2; exit 1; }
[ $# -eq 2 ] || die "usage: up DIR | down DIR"
dir=$(realpath -m "$2")
export SLURM_CONF=$dir/slurm.conf

# Prints the daemon's pid only if it is alive and was started for this DIR.
pid_of() {
  local p; p=$(cat "$dir/$1.pid" 2>/dev/null) && grep -qsaF "$dir/" "/proc/$p/cmdline" && echo "$p"
}

down() {
  if pid_of slurmctld >/dev/null; then
    timeout 10 scancel --partition=rig || true
    for _ in $(seq 30); do [ -n "$(timeout 2 squeue -h)" ] || break; sleep 0.5; done
  fi
  for d in slurmd slurmctld munged; do
    p=$(pid_of $d) || continue
    kill "$p"
    for _ in $(seq 50); do grep -qsaF "$dir/" "/proc/$p/cmdline" || continue 2; sleep 0.2; done
    kill -9 "$p"
  done
}

up() {
  [ "$(id -u)" = 0 ] || die "needs root"
  ! pid_of munged >/dev/null || die "already up in $dir"
  # Slurm binds to whatever the host name resolves to, so that must be loopback.
  host=$(hostname -s); addr=$(getent ahostsv4 "$(hostname)" | awk 'NR==1{print $1}') || true
  [[ $addr == 127.* ]] || die "$(hostname) resolves to '$addr', not to loopback"
  mkdir -p "$dir"/{state,spool,log}; chmod 755 "$dir"
  [ -f "$dir/munge.key" ] || mungekey --create --keyfile="$dir/munge.key"
  echo CgroupPlugin=cgroup/v1 >"$dir/cgroup.conf"
  cat >"$SLURM_CONF" <<CONF
ClusterName=rig
SlurmctldHost=$host($addr)
SlurmctldPort=${RIG_PORT:-16817}
SlurmdPort=${RIG_NODE_PORT:-16818}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.sock,cred_expire=10
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/log/slurmctld.log
SlurmdLogFile=$dir/log/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$dir/log/jobs.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
DefMemPerCPU=500
KillWait=5
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=$addr CPUs=${RIG_CPUS:-4} RealMemory=${RIG_MEM_MB:-4000}
PartitionName=rig Nodes=ALL Default=YES State=UP
CONF
  trap down EXIT
  munged --key-file="$dir/munge.key" --socket="$dir/munge.sock" --pid-file="$dir/munged.pid" \
    --log-file="$dir/log/munged.log" --seed-file="$dir/munge.seed" >&2
  slurmctld -c -f "$SLURM_CONF" >&2
  slurmd -c -f "$SLURM_CONF" >&2
  for _ in $(seq 60); do
    if [ "$(sinfo -h -o %T 2>/dev/null)" = idle ]; then
      trap - EXIT; printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"; return
    fi
    sleep 0.5
  done
  die "node never became idle; see $dir/log"
}

case $1 in up) up ;; down) down ;; *) die "usage: up DIR | down DIR" ;; esac
