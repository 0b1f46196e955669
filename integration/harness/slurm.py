"""A Slurm cluster of one node, on a network of its own."""

import shlex
from pathlib import Path

_SETTINGS = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SchedulerType=sched/builtin
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
TaskProlog={prolog}
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
PartitionName=all Nodes=localhost Default=YES State=UP
"""


def around(folder: Path, prolog: Path) -> list[str]:
    """Starts the daemons, and then runs the words that follow. Nothing outlives those."""
    folder.mkdir()
    settings = folder / "slurm.conf"
    settings.write_text(_SETTINGS.format(folder=folder, prolog=prolog))
    script = f"export SLURM_CONF={shlex.quote(str(settings))}; hostname localhost"
    # Slurm resolves no name on a host that has only 127.0.0.1.
    script += " && ip link set lo up && ip address add 127.0.0.2/8 dev lo && slurmctld && slurmd"
    script += ' && until sinfo -h -t idle -o %N 2>/dev/null | grep -q .; do sleep 0.2; done && "$@"'
    alone = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc"]
    return [*alone, "sh", "-c", script, "-"]
