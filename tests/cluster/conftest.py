"""A real one-node Slurm cluster on loopback, which lives as long as the tests."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from sweeps import wait_until

# The jobstep plugin drops SLURM_CONF, so the config must be found at Slurm's default place.
SYSTEM_CONFIG = Path("/etc/slurm/slurm.conf")
PREFIX = "learnbounds-slurm-"

CONFIG = """\
ClusterName=learnbounds
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MpiDefault=none
MinJobAge=3600
EnforcePartLimits=ALL
ReturnToService=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Gres=gpu:2
PartitionName=idle Nodes=ALL Default=YES State=DOWN
PartitionName=work Nodes=ALL MaxTime=INFINITE State=UP
PartitionName=short Nodes=ALL MaxTime=10 State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def stop(daemon):
    daemon.terminate()
    try:
        daemon.wait(20)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()


def cancel_jobs():
    output_of("scancel", "--user=root")
    wait_until(lambda: not output_of("squeue", "--noheader"))


@pytest.fixture(scope="session")
def slurm():
    if SYSTEM_CONFIG.is_symlink() and PREFIX in str(SYSTEM_CONFIG.readlink()):
        SYSTEM_CONFIG.unlink()  # Left by a test that was killed.
    if SYSTEM_CONFIG.exists():
        pytest.fail(f"{SYSTEM_CONFIG} exists; run this test on a machine that is in no cluster")

    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=PREFIX)))
        folder.chmod(0o755)
        ports = {"controller_port": free_port(), "node_port": free_port()}
        host = socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=host, **ports))
        # Mock GPUs: Slurm takes any device for one, counts it, and names it to jobs.
        for index, device in enumerate(["/dev/null", "/dev/zero"]):
            (folder / f"gpu{index}").symlink_to(device)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        SYSTEM_CONFIG.parent.mkdir(exist_ok=True)
        SYSTEM_CONFIG.symlink_to(folder / "slurm.conf")
        cleanup.callback(SYSTEM_CONFIG.unlink)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)

        def start(*command):
            cleanup.callback(stop, subprocess.Popen(command, stdin=subprocess.DEVNULL))

        places = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", *(f"--{k}={folder}/munge.{v}" for k, v in places.items()))
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D", "-f", folder / "slurm.conf")  # gres.conf is looked for beside it.
        start("slurmd", "-D", "-f", folder / "slurm.conf")
        wait_until(lambda: output_of("sinfo", "-h", "-p", "work", "-o", "%t").strip() == "idle")
        cleanup.callback(cancel_jobs)
        yield output_of
