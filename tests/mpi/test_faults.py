"""Failing the Nth system call, allocation or MPI call ends in right bytes, or in a reported error
with the data recoverable. With --effort 80 or more, every N is tried."""

import random
from functools import partial

import pytest
from support.crash import TOUR, Crash, fault, witnessed
from support.harness import eventually, with_gaps

EVERY = 80
COMMUNICATION = ["Isend", "Irecv", "Test", "Iallreduce", "Allgather", "Comm_create"]


def fail_once(site, who, number, how, stage="always", mode=None):
    """Returns the calls that the plan came to, and whether the program saw an error."""
    print("call", number, "of", who, stage)
    crash = Crash(site, *TOUR, *(["fine", "late"] if stage == "auto" else []), faulty=True)
    site.timeout = 40
    preload = f"{site.library}:{site.build.program('libmpi_faults.so')}" if "MPI_" in who else True
    mode = mode or ("burst" if number % 2 or "agent" in who else "safe")
    env = fault(site, who, number, how)
    crash.start(env, preload=preload, mode=mode, stage=stage, buffer_size="256K").finish()

    eventually(lambda: not site.agents(), "the agents have left")
    reported = not crash.succeeded()
    if reported:
        site.on_each_node("drain")
    crash.check()
    calls = witnessed(site)
    # A run that met no fault shows that the faults fall on the staged path.
    if how == "notes" or not calls:
        assert not reported and site.total("bytes_staged") > 0
    site.close()
    return calls, reported


def sweep(make_site, who, how, trials, seed):
    """Counts the calls, and fails that many of them, evenly spread. Returns the count."""
    mode = "burst" if "agent" in who or seed % 4 > 1 else "safe"
    count = len(fail_once(make_site(), who, 1, "notes", mode=mode)[0])
    stride = max(1, -(-count // trials))
    for number in range(random.Random(f"{who} {how} {seed}").randint(1, stride), count + 1, stride):
        fail_once(make_site(), who, number, how, mode=mode)
    return count


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("how", ["once", "always"])
@pytest.mark.parametrize("who", ["0", "1", "agent"])
def test_nth_call_fails(new_site, who, how, nodes, effort, seed):
    stride = max(1, EVERY // effort)
    numbers = range(1 + (seed + 7 * nodes + len(how)) % stride, 100000, stride)
    for number in numbers:
        if not fail_once(new_site(nodes, ranks=2), who, number, how)[0]:
            break
    assert number > numbers[0]


@pytest.mark.parametrize("stage", ["auto", "always"])
def test_a_call_fails_on_any_node(new_site, stage, spread, effort, seed):
    chance = random.Random(f"{stage} {spread} {seed}")
    struck = 0
    for turn in range(2 * effort):
        site = new_site(spread)
        who = "agent" if chance.random() < 0.25 else str(chance.randrange(site.ranks))
        # The first is early enough for any process to reach.
        number = chance.randint(1, 250 if turn else 20)
        struck += bool(fail_once(site, who, number, chance.choice(["once", "always"]), stage)[0])
    assert struck


@pytest.mark.parametrize("call", ["setxattr", "getxattr"])
def test_a_lease_that_fails_leaves_no_data_in_doubt(new_site, call, effort, seed):
    assert sweep(partial(new_site, 2, ranks=2), f"agent:{call}", "once", 4 * effort, seed)


@pytest.mark.parametrize("who", ["0", "agent"])
def test_close_fails_once(new_site, who, effort, seed):
    assert sweep(partial(new_site, 2, ranks=2), f"{who}:close", "once", 2 * effort, seed)


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_failed_sync_of_the_destination_is_reported(new_site, nodes):
    """The kernel tells of lost pages only once, so a second try that succeeds proves nothing."""
    tried = 0
    for who in ("0:fdatasync", "agent:fdatasync"):
        calls, _ = fail_once(new_site(nodes, ranks=2), who, 1, "notes", mode="safe")
        for number in range(1, len(calls) + 1):
            site = new_site(nodes, ranks=2)
            failed, reported = fail_once(site, who, number, "once", mode="safe")
            if ["fdatasync", str(site.file)] in failed:
                tried += 1
                assert reported
    assert tried


@pytest.mark.parametrize("call", COMMUNICATION)
def test_communication_fails_once(new_site, call, effort, seed):
    who = f"{seed % 2}:MPI_{call}"
    assert sweep(partial(new_site, 2, ranks=2), who, "once", effort, seed)


@pytest.mark.parametrize("how", ["once", "always"])
@pytest.mark.parametrize("call", ["File_write_at", "File_write_at_all", "File_set_view"])
def test_a_call_of_replay_fails(new_site, call, how, effort, seed):
    who = f"{seed % 2}:MPI_{call}"
    assert sum(sweep(partial(new_site, n, ranks=2), who, how, effort, 0) for n in (1, 2))


@pytest.mark.parametrize("how", ["once", "always", "kills"])
def test_nth_call_of_a_drain_fails(new_site, build, how, effort):
    faulty = build.root / "tests/faulty/bin/bbview"
    for number in range(1, 100000, max(1, 18 // effort)):
        print("call", number)
        site = new_site(1, ranks=2)
        site.crash()
        env = fault(site, "drain", number, how)
        if site.bbview("drain", code=None, command=faulty, env=env).returncode != 0:
            site.bbview("drain")
        assert site.file.read_bytes() == with_gaps(2)
        if not witnessed(site):
            break
        site.close()
    assert number > 1
