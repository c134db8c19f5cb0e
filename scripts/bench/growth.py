"""How time, memory and messages grow with the work, with the ranks and with the nodes."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from runner import DEFAULT, NATIVE, Figures, Runner, Setting, Word, agents, table, times


@contextmanager
def agent_peak(staging: Path) -> Iterator[list[float]]:
    """Samples the peak resident memory, in MiB, of the agents that use a staging directory."""
    peak = [0.0]
    over = threading.Event()

    def sample() -> None:
        while not over.wait(0.1):
            for agent in agents(staging):
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{agent}/status").read_text()
                    peak[0] = max(peak[0], int(status.split("VmHWM:")[1].split()[0]) / 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        over.set()
        sampler.join()


def own_memory(runner: Runner, pattern: str, *options: str) -> float:
    """The peak of the same program with the library not there, in KiB."""
    local = replace(runner, destination=runner.staging, patience=600)
    return local.bench(runner.builds[-1], NATIVE, pattern, *options)["peak_kib"]


def staged(runner: Runner, pattern: str, *options: str) -> Figures:
    return runner.in_turns([(runner.builds[-1], DEFAULT, [pattern, *options])])[0]


def tenfold(runner: Runner) -> None:
    runner = replace(runner, shape=[], repeats=min(runner.repeats, 3))
    cases = {
        "bytes, from 64 MiB": "interleaved",
        "calls, from 1 million": "tiny",
        "view blocks, from 87,000": "mesh",
        "open files, from 100": "files",
    }
    rows: list[list[str | float]] = []
    for name, pattern in runner.chosen(cases).items():
        small, large = (staged(runner, pattern, f"scale={scale}") for scale in (1, 10))
        growth = times(large["seconds"] / small["seconds"])
        peaks = [figures["peak_kib"] / 1024 for figures in (small, large)]
        rows.append([name, 1e3 * small["seconds"], 1e3 * large["seconds"], growth, *peaks])
    header = ["Ten times the", "Time", "Time after", "Growth", "Peak MiB", "Peak MiB after"]
    table(f"Growth, on {runner.builds[-1].name}", header, rows)


def extremes(runner: Runner) -> None:
    runner = replace(runner, shape=[], repeats=1)
    cases = {"8 GiB a rank": ("interleaved", 256), "10 million records": ("tiny", 10)}
    rows: list[list[str | float]] = []
    for name, (pattern, scale) in runner.chosen(cases).items():
        with agent_peak(runner.staging) as agent:
            figures = staged(runner, pattern, f"scale={scale}")
        extra = (figures["peak_kib"] - own_memory(runner, pattern, "scale=0.01")) / 1024
        rows.append([name, figures["seconds"], figures["bytes"] / figures["seconds"] / 1e6])
        rows[-1] += [extra, agent[0]]
    header = ["", "Seconds", "MB/s", "Rank's MiB beyond native", "Agent's MiB"]
    table("Large jobs; memory includes mapped page cache", header, rows)


def more_ranks(runner: Runner) -> None:
    rows: list[list[str | float]] = []
    report = runner.staging / "report"
    for ranks in (2, 4, 8, 16, 32):
        many = replace(runner, ranks=ranks, shape=[], destination=runner.staging)
        arguments = ["records", f"scale={100.5 * 744 * ranks / 12 / 2**20}"]
        setting = Setting(2, ["--stage", "always", "--report", report])
        figures = many.bench(runner.builds[0], setting, *arguments)
        native = replace(many, patience=600).bench(runner.builds[0], NATIVE, *arguments)
        messages = json.loads(report.read_text().splitlines()[-1])["messages"]
        extra = (figures["peak_kib"] - native["peak_kib"]) / 1024
        rows.append([ranks, messages / ranks, messages / ranks / figures["calls"], extra])
    header = ["Ranks", "Messages a rank", "For each call", "MiB beyond native"]
    table("100 collective writes and a close, on two nodes", header, rows)


def traffic(runner: Runner, setting: Setting, *arguments: str) -> Counter[str]:
    """How often a job's ranks and agents asked about the file's attributes (xattr) and its status
    (stat), and the bytes that the ranks sent through Open MPI (sent)."""
    counts = runner.staging / "counts"
    tracer: list[Word] = ["strace", "--follow-forks", "--seccomp-bpf", "--quiet=all"]
    tracer += ["--decode-fds", "--trace=/xattr,%%stat", "--output", counts]
    environment = runner.environment | {
        "OMPI_MCA_pml": "ob1,monitoring",
        "OMPI_MCA_pml_monitoring_enable": "1",
        "OMPI_MCA_pml_monitoring_enable_output": "3",
        "OMPI_MCA_pml_monitoring_filename": str(counts),
    }
    watched = replace(runner, tracer=tracer, environment=environment, patience=600)
    watched.bench(runner.builds[0], setting, *arguments)
    found: Counter[str] = Counter()
    # Attributes are reached through /proc/self/fd. A stat that may use the cache is no request.
    for line in counts.read_text(errors="replace").splitlines():
        found["xattr"] += "xattr(" in line
        asks = "stat" in line and str(runner.file) in line and "DONT_SYNC" not in line
        found["stat"] += asks
    for profile in runner.staging.glob("counts.*.prof"):
        found["sent"] += sum(map(int, re.findall(r"^E\t.*?(\d+) bytes", profile.read_text(), re.M)))
        profile.unlink()
    return found


def more_nodes(runner: Runner) -> None:
    """The nodes far outnumber the cores, so only counts mean anything."""
    builds = [build for build in runner.builds if build.is_open_mpi()]
    if not builds:
        raise SystemExit("the nodes suite needs a build for Open MPI")
    rows: list[list[str | float]] = []
    report = runner.staging / "report"
    for nodes in runner.chosen({str(nodes): nodes for nodes in (8, 32, 128)}).values():
        many = replace(runner, builds=builds, ranks=nodes, shape=[])
        own = traffic(many, NATIVE, "reopened", "scale=0")
        for mode in ("safe", "burst"):
            setting = Setting(nodes, ["--mode", mode, "--report", report])
            found = traffic(many, setting, "interleaved", f"scale={nodes / 64}") - own
            line = json.loads(report.read_text().splitlines()[-1])
            counts = [line["bytes_staged"] / 2**20, found["xattr"], found["stat"], line["messages"]]
            counts.append(found["sent"] / 1024)
            rows.append([line["nodes"], mode, *(count / nodes for count in counts)])
    table(
        "For each node of one rank: 27 collective writes and a close, beyond what MPI does",
        ["Nodes", "Mode", "MiB staged", "xattr calls", "stat calls", "Messages", "KiB through MPI"],
        rows,
    )
