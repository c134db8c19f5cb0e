"""What it costs to get at data that is still staged: to drain it, or to read it."""

import os
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from patterns import against_own_mpi
from runner import BURST, BURST_ON_TWO, NATIVE, Build, Runner, Setting, agents, table, times

PIECE = 4 << 20


def abandon(runner: Runner, build: Build, directory: Path, *arguments: str) -> int:
    """Leaves a job's data staged, and gives the file's length. The agent is stopped after the first
    write, so that it lands little. `bbview run` would drain when its program dies."""
    preload = ["env", f"LD_PRELOAD={build.root}/lib/libbbview.so", f"BBVIEW_DIR={directory}"]
    line = runner.line(build, Setting(0, preload), runner.command(build, *arguments, "abandon=1"))
    with subprocess.Popen(
        line,
        env=runner.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        assert job.stdin and job.stdout
        for ending in (signal.SIGSTOP, signal.SIGKILL):
            length = job.stdout.readline()
            time.sleep(0.1)
            for agent in agents(directory):
                os.kill(agent, ending)
            if not length.strip().isdigit():
                job.terminate()
                raise SystemExit(f"failed: {line}\n{length}{job.communicate()[0]}")
            print(file=job.stdin, flush=True)
        job.communicate()
    return int(length)


def streaming_rate(file: Path, length: int) -> float:
    """In MB/s, with the fsync that a drain also ends with."""
    piece = os.urandom(PIECE)
    began = time.monotonic()
    with file.open("wb", buffering=0) as stream:
        written = sum(stream.write(piece) for _ in range(0, length, PIECE))
        os.fsync(stream.fileno())
    seconds = time.monotonic() - began
    file.unlink()
    return written / seconds / 1e6


def drain(runner: Runner) -> None:
    cases = {
        "drain-8-byte-runs": ["cyclic", "scale=64"],
        "drain-280-byte-runs": ["steps", "scale=21.4"],
        "drain-744-byte-calls": ["records-independent", "scale=85.4"],
    }
    build = runner.builds[-1]
    directory = runner.staging / "abandoned"
    rows: list[list[str | float]] = []
    for name, arguments in runner.chosen(cases).items():
        length = abandon(runner, build, directory, *arguments)
        left = length - 512 * runner.file.stat().st_blocks
        began = time.monotonic()
        subprocess.run(
            [build.root / "bin/bbview", "drain"],
            env=runner.environment | {"BBVIEW_DIR": str(directory)},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        rate = left / (time.monotonic() - began) / 1e6
        check = runner.command(build, arguments[0], f"verify={length}")
        replace(runner, patience=600).output(build, NATIVE, check)
        runner.file.unlink()
        streaming = streaming_rate(runner.file, length)
        rows.append([name, left / 2**20, rate, streaming, times(rate / streaming)])
    header = ["Staged as", "MiB left", "Drain, MB/s", "Streaming, MB/s", "Ratio"]
    table("`bbview drain` after a job and its agent were killed", header, rows)


def read_back(runner: Runner) -> None:
    title = "Writing, reading all back and closing"
    for language in ("fortran", "h5py"):
        program = replace(runner, program=f"bbview-bench-{language}")
        against_own_mpi(program, f"{title}, {language}", {f"read-{language}": ["read-all"]})
    names = ("interleaved", "steps")
    cases = {f"read-{name}": [name, "then=read-all", "scale=0.25"] for name in names}
    brief = replace(runner, patience=runner.patience / 3)
    against_own_mpi(brief, f"{title}, C", cases)
    cases = {f"reopen-{name}": [name, "then=reopen", "scale=0.25"] for name in names}
    against_own_mpi(
        brief, "The same with a burst close before the reading", cases, BURST, BURST_ON_TWO
    )


def drain_and_read_back(runner: Runner) -> None:
    drain(runner)
    read_back(runner)
