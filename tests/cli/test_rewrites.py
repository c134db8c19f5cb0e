"""A job dies during a landing, and at once someone without the library writes the file."""

import random
import time

import pytest
from support.crash import Crash, fault, has_staged, witnessed
from support.harness import eventually, kill, with_gaps


def die_while_landing(site, writes):
    """The first agent to come to that many writes dies, and the rest of the job with it."""
    faulty = str(site.build.root / "tests/faulty/lib/libbbview.so")
    plan = fault(site, "agent:pwrite", writes, "stops")
    job = site.start_case("hold", preload=faulty, env=plan, max_age="0.5")
    job.reach("staged")
    eventually(lambda: witnessed(site), "an agent is landing")
    kill(job.pids + site.agents())
    return job.release("staged")


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def anew(path, size):
    path.write_bytes(b"n" * size)


def in_place(path, size):
    overwrite(path, 0, b"n" * size)


def one_word(path, size):
    overwrite(path, size - 4, b"word")


@pytest.mark.parametrize(
    "nodes, before, writes, rewrite",
    [
        (1, b"", 50, anew),
        (1, b"", 1, one_word),
        (1, b"o", 1, in_place),
        (1, b"o", 150, anew),
        (1, b"o", 50, one_word),
        (2, b"", 50, in_place),
        (3, b"o", 50, anew),
    ],
)
def test_the_newer_bytes_are_kept(new_site, nodes, before, writes, rewrite):
    site = new_site(nodes, ranks=max(nodes, 2))
    size = len(with_gaps(site.ranks))
    site.file.write_bytes(before * size)
    job = die_while_landing(site, writes)
    rewrite(site.file, size)
    newer = site.file.read_bytes()
    job.finish(check=False)
    assert site.staged_files("*.log")
    drains = site.on_each_node("drain", code=None)
    assert site.file.read_bytes() == newer
    assert any(drain.returncode and "modified" in drain.stderr for drain in drains)


@pytest.mark.parametrize("nodes, before, writes", [(1, b"", 50), (1, b"o", 150), (3, b"o", 50)])
def test_without_a_rewrite_the_landing_is_completed(new_site, nodes, before, writes):
    site = new_site(nodes, ranks=max(nodes, 2))
    model = bytearray(with_gaps(site.ranks))
    site.file.write_bytes(before * len(model))
    for gap in range(4, len(model) * len(before), 8):
        model[gap : gap + 4] = before * 4
    die_while_landing(site, writes).finish(check=False)
    assert site.staged_files("*.log")
    site.on_each_node("drain")
    assert site.file.read_bytes() == model


def test_a_rewrite_after_a_kill_at_any_moment_is_kept(new_site, effort, seed):
    size = 1 << 20
    for turn in range(6 * effort * seed, 6 * effort * (seed + 1)):
        chance = random.Random(turn)
        site = new_site(1, ranks=2 - turn % 2)
        crash = Crash(site, turn, 10**8, *["flood"] * (turn % 2))
        job = crash.start(mode="burst", max_age=chance.choice(["1ms", "20ms"]))
        ranks = crash.await_ranks(lambda row: row.returned, "the job is under way")
        eventually(lambda site=site: site.file.stat().st_size, "a landing has begun")
        assert has_staged(site)
        time.sleep(chance.random() / 20)
        kill(ranks + site.agents())
        # File times move in ticks of the kernel's clock.
        time.sleep(0.01)
        chance.choice([anew, in_place])(site.file, size)
        job.finish(check=False)
        site.on_each_node("drain", code=None)
        assert site.file.read_bytes().count(b"n") == size, f"turn {turn}"
        site.close()
