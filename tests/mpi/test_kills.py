"""Kills lose no write that had returned, and bring back no old bytes."""

import platform
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.crash import TOUR, Crash, fault, has_staged, witnessed
from support.harness import eventually, kill, send

STEPS = 60
VICTIMS = ["rank", "ranks", "agent", "everything", "recovery", "stalled agent", "ranks in a stall"]
FLOOD = [10**8, "flood"]

counts_stores = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs the trap flag")


def interrupt_recovery(site, chance):
    for _ in range(4):
        site.bbview(
            "drain",
            node=chance.randrange(site.nodes),
            code=None,
            command=site.build.root / "tests/faulty/bin/bbview",
            env=fault(site, "drain", chance.randint(1, 120), "kills"),
        )


def check_outcome(crash, drain_order=()):
    """Agents finish by themselves; without them it takes a drain, on the nodes in any order."""
    site = crash.site
    eventually(lambda: not site.agents(), "the agents have finished")
    for node in drain_order:
        site.bbview("drain", node=node)
    crash.check()
    assert site.staged_files("*.log") == []
    site.close()


def kill_once(site, victim, stage, seed):
    chance = random.Random(seed)
    crash = Crash(site, seed, STEPS, *(["fine", "late"] if stage == "auto" else []))
    settings = {"mode": chance.choice(["safe", "burst"]), "max_age": chance.choice([30, 0.002])}
    job = crash.start(buffer_size="64K", stage=stage, **settings)
    eventually(lambda: has_staged(site), "the job has staged data")
    step = chance.randint(1, STEPS - 10 if site.nodes < 3 else STEPS // 3)
    ranks = crash.await_ranks(lambda row: row.began >= step, "the job is under way")
    agents = site.agents()
    agent = chance.sample(agents, k=min(1, len(agents)))
    time.sleep(chance.random() / 300)
    if "stall" in victim:
        send(agent, signal.SIGSTOP)
        time.sleep(chance.random() / 4)
    victims = {"rank": [chance.choice(ranks)], "agent": agent, "stalled agent": []}
    kill(victims.get(victim, ranks if "ranks" in victim else ranks + agents))
    send(agent, signal.SIGCONT)
    job.finish(check=victim == "stalled agent")
    kill(ranks)

    assert crash.succeeded() or victim != "stalled agent", job.err
    if crash.succeeded() and "agent" in victim:
        crash.check()
    if victim == "recovery":
        interrupt_recovery(site, chance)
    agents_died = victim in ("agent", "everything", "recovery")
    check_outcome(crash, chance.sample(range(site.nodes), k=site.nodes * agents_died))


@pytest.mark.parametrize("victim", VICTIMS)
def test_kill(new_site, victim, spread, effort, seed):
    for turn in range(2 * effort if spread < 3 else effort):
        kill_seed = 100 * (seed + turn) + 10 * VICTIMS.index(victim) + spread
        stage = ["always", "auto"][(seed + turn + VICTIMS.index(victim) + spread) % 2]
        print("seed", kill_seed, stage)
        site = new_site(spread, ranks=2 + turn % 2 if spread < 3 else None)
        kill_once(site, victim, stage, kill_seed)


def start_flood(new_site, seed, plan=None):
    """The file has gaps and the data ages at once, so the agent is hardly ever done landing."""
    site = new_site(1, ranks=1)
    site.launched = False
    crash = Crash(site, seed, *FLOOD, faulty=bool(plan))
    env = fault(site, *plan) | {"BBVIEW_TEST_FAULT_AFTER": str(site.file)} if plan else {}
    crash.start(env, max_age="1ms", stage=["always", "auto"][seed % 2])
    return crash


def in_parallel(trial, cases):
    """Most of a short job's time goes to waiting."""
    with ThreadPoolExecutor(3) as pool:
        trials = {case: pool.submit(trial, case) for case in cases}
    failures = {case: done.exception() for case, done in trials.items() if done.exception()}
    assert not failures, f"{len(failures)} of {len(trials)} failed: {failures}"
    return [done.result() for done in trials.values()]


def test_kill_a_rank_that_appends_while_the_agent_lands(new_site, effort, seed):
    """--effort 100 makes 1,000 kills."""

    def trial(kill_seed):
        crash = start_flood(new_site, kill_seed)
        site = crash.site
        rank = crash.await_ranks(lambda row: row.returned, "the job is under way")
        eventually(lambda: site.file.stat().st_size, "the agent has begun to land")
        time.sleep(random.Random(kill_seed).random() / 200)
        assert has_staged(site)
        send(rank, signal.SIGKILL)
        crash.job.finish(check=False)
        check_outcome(crash)

    in_parallel(trial, range(1000 * seed, 1000 * seed + 10 * effort))


@counts_stores
@pytest.mark.parametrize("who, stores", [("0", 60), ("agent", 300)])
def test_kill_at_each_store_while_the_agent_lands(new_site, who, stores, effort, seed):
    """That many stores go round an append, or a landing, more than once. --effort 30 tries all."""

    def trial(number):
        crash = start_flood(new_site, number, [f"{who}:store", number, "kills"])
        rank = crash.await_ranks(lambda row: row.returned, "the job is under way")
        eventually(lambda: witnessed(crash.site), "it has come to that store")
        # The rank meets whatever the agent's death has left.
        time.sleep(0.01)
        kill(rank)
        crash.job.finish(check=False)
        check_outcome(crash, [0] if who == "agent" else [])

    stride = max(1, stores // (10 * effort))
    in_parallel(trial, range(1 + seed % stride, stores, stride))


@counts_stores
@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("who", ["0:store", "0", "agent:store", "agent"])
def test_kill_at_each_step_from_open_to_close(new_site, who, nodes, effort, seed):
    """The steps are stores to shared memory, or else system calls. With enough --effort, which the
    test prints, it tries every one."""

    def trial(number, how="kills"):
        site = new_site(nodes, ranks=2)
        crash = Crash(site, *TOUR, faulty=True)
        mode = "burst" if "agent" in who else "safe"
        crash.start(fault(site, who, number, how), mode=mode, buffer_size="256K").finish(False)
        kill([row.pid for row in crash.journal() if row.pid and not row.finished])
        steps = len(witnessed(site))
        assert how == "kills" or (crash.succeeded() and site.total("bytes_staged") > 0)
        check_outcome(crash, range(nodes))
        return steps

    steps = trial(1, "notes")
    print(f"{steps} steps, which --effort {steps // 2 + 1} covers")
    stride = max(1, steps // (2 * effort))
    first = random.Random(f"{who} {seed}").randint(1, max(1, stride // 2))
    struck = 0
    for number in range(first, steps + 1, stride):
        print("step", number)
        struck += trial(number)
    assert struck
