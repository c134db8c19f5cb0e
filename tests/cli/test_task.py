"""Under a scheduler `bbview run` stays as the task, between the launcher and the program."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import TIMEOUT, send

# It answers each signal with its name.
PROGRAM = """
import signal
signals = [signal.SIGRTMIN, signal.SIGRTMIN + 1]
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print("ready", flush=True)
while signal.sigwait(signals) == signal.SIGRTMIN:
    print("signal", flush=True)
"""


def to_every_process(task, number):
    children = Path(f"/proc/{task}/task/{task}/children").read_text().split()
    send([task, *map(int, children)], number)


@pytest.mark.parametrize("deliver", [os.kill, os.killpg, to_every_process])
def test_the_program_gets_a_signal_once_however_it_is_sent(node, deliver):
    """Real-time signals queue up, so two never count as one."""
    command = [node.build.command, "run", sys.executable, "-c", PROGRAM]
    env = node.env | {"SLURM_JOB_ID": "1", "BBVIEW_DIR": str(node.dirs[0])}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, start_new_session=True, **options) as task:
        assert task.stdout.readline() == "ready\n"
        for _ in range(3):
            deliver(task.pid, signal.SIGRTMIN)
            assert task.stdout.readline() == "signal\n"
        task.send_signal(signal.SIGRTMIN + 1)
        assert task.communicate(timeout=TIMEOUT) == ("", None) and task.returncode == 0
