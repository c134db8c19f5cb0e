"""However a job ends, the file holds every write that returned. The settings are the defaults, and
/tmp is wiped with the job. With --effort 2 the slow rows run too: time limits, and two nodes."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from cluster import RECORDS, WORDS, start


@dataclass(frozen=True)
class Layer:
    """One way to use the library, and the endings that it answers for."""

    plugin: str | None  # as cluster.start() takes it
    launch: str  # what stands before the program, with {mode} and {prefix}
    modes: tuple[str, ...]
    endings: tuple[str, ...]
    pause: float = 0  # seconds between the last write and the end


@dataclass(frozen=True)
class Ending:
    argument: str  # the program's
    state: str
    command: str = ""  # what ends the job from outside, with {job}
    options: tuple[str, ...] = ()  # sbatch's


ENDINGS = {
    "crash": Ending("crash", "FAILED"),
    "abort": Ending("abort", "FAILED"),
    "scancel": Ending("wait", "CANCELLED", "scancel {job}"),
    "sigkill": Ending("wait", "FAILED", "scancel --signal=KILL {job}.0"),
    "time-limit": Ending("wait", "TIMEOUT", options=("--time=1",)),
}

PRELOAD = "env BBVIEW_MODE={mode} LD_PRELOAD={prefix}/lib/libbbview.so"
LAYERS = {
    "plugin": Layer("", "--bbview={mode}", ("safe", "burst", "detached"), tuple(ENDINGS)),
    "run": Layer(None, "bbview run", ("safe",), ("crash", "abort", "scancel", "time-limit")),
    "run-burst": Layer(None, "bbview run --mode {mode}", ("burst",), ("crash", "scancel")),
    "preload": Layer(None, PRELOAD, ("safe", "burst"), ("abort",)),
    "preload-later": Layer(None, PRELOAD, ("safe",), ("crash", "scancel", "sigkill"), pause=2),
}


@pytest.fixture(scope="module")
def clusters(build):
    """Starts each kind of cluster when a row first asks for it."""
    started = {}
    with ExitStack() as stack:

        def get(*kind):
            if kind not in started:
                started[kind] = stack.enter_context(start(build, *kind))
            return started[kind]

        yield get


@pytest.mark.parametrize(
    ("layer", "ending"),
    [(layer, ending) for layer in LAYERS for ending in LAYERS[layer].endings],
)
@pytest.mark.parametrize("nodes", [1, 2], ids=["one-node", "two-nodes"])
def test_no_returned_write_is_lost(clusters, effort, nodes, layer, ending):
    if effort < 2 and (nodes > 1 or ending == "time-limit"):
        pytest.skip("slow: needs --effort 2")
    layer, ending = LAYERS[layer], ENDINGS[ending]
    cluster = clusters(nodes, layer.plugin)
    jobs = []
    for mode in layer.modes:
        launch = layer.launch.format(mode=mode, prefix=cluster.prefix)
        script = f"srun --kill-on-bad-exit {launch} ./simulation {ending.argument}"
        jobs.append(cluster.submit(script, *ending.options))
    for job in jobs:
        assert job.await_writes() == 2 * RECORDS * WORDS * 4, job.output
        time.sleep(layer.pause)
        job.release()
        if ending.command:
            cluster.run(*ending.command.format(job=job.id).split())
    for job in jobs:
        assert job.finish(seconds=180) == ending.state, job.output
        assert job.is_whole(), job.output
        assert "bbview" not in [line.partition("error: ")[2][:6] for line in job.output.split("\n")]
