"""Many nodes of one rank each. `--effort 3` makes them 128."""

import random
import signal
import time

import pytest
from support.harness import eventually, ints, kill, send, sequence
from support.scenes import WORDS, markers

# What mpi/cases/scale.c writes.
PIECES = 16
APART = 32000
PLENTY = 600000

# The default settings stage the dense file, and may land it at any time. They need not stage the
# one with gaps, but once staged it stays so.
pytestmark = pytest.mark.parametrize("variant", ["dense", "gaps"])


@pytest.fixture
def many(new_site, effort):
    return new_site([1] * (128 if effort >= 3 else 12))


def reach(job, checkpoint):
    """So many ranks may take longer than `Job.reach` waits."""
    last = job.site.home / f"{checkpoint}.{job.site.ranks - 1}"
    eventually(
        lambda: last.exists() or job.process.poll() is not None, checkpoint, job.site.timeout
    )
    return job.reach(checkpoint)


def stage(site, variant, **settings):
    settings |= {"stage": "auto" if variant == "dense" else "always", "max_age": "1h"}
    job = site.start_case("many_nodes", yields=True, env={"VARIANT": variant}, **settings)
    return reach(job, "staged")


def is_right(path, variant, nodes):
    if variant == "dense":
        return path.read_bytes() == sequence(PLENTY * nodes)
    firsts = range(0, PIECES * nodes * APART, APART)
    pieces = (ints(x for i in range(WORDS) for x in (first + i, 0)) for first in firsts)
    return path.read_bytes() + bytes(4) == bytes(8 * (APART - WORDS)).join(pieces)


def test_killed_nodes_drain_in_any_order(many, variant, seed):
    job = stage(many, variant)
    kill(job.pids + many.agents())
    job.release("staged").finish(check=False)
    had_landed = is_right(many.file, variant, many.nodes)
    assert variant == "dense" or not had_landed, "nothing is left to drain"
    marked = markers(many.file)

    for node in random.Random(seed).sample(range(many.nodes), many.nodes):
        many.bbview("drain", node=node)
    right = is_right(many.file, variant, many.nodes)
    assert right
    many.assert_clean()
    assert len(marked) == 1 or (had_landed and not marked)


def test_a_rank_reads_all_after_a_burst_close(many, variant, seed):
    """The agents are stopped before the close, and go on one by one while the rank reads. The
    last is late enough to show a read that does not wait for it."""
    job = stage(many, variant, mode="burst")
    agents = many.agents()
    send(agents, signal.SIGSTOP)
    reach(job.release("staged"), "closed").release("closed")
    random.Random(seed).shuffle(agents)
    for agent in agents:
        time.sleep(1 if agent == agents[-1] else 0.01)
        send([agent], signal.SIGCONT)
    job.finish()
    right = [is_right(path, variant, many.nodes) for path in (many.home / "seen", many.file)]
    assert right == [True, True]
    many.assert_clean()
