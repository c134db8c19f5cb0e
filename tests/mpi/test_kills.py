"""Kills at random points lose no write that had returned, and bring back no old bytes."""

import random
import struct
import subprocess
import time

import pytest
from support.harness import eventually, kill

STEPS = 60
VICTIMS = ["rank", "ranks", "agent", "everything", "recovery"]


def journal(site):
    """For each rank: its process, and the steps that it has begun and returned from."""
    path = site.home / "journal"
    data = path.read_bytes() if path.exists() else b""
    return [row[:3] for row in struct.iter_unpack("4q", data[8 : 8 + 32 * site.ranks])]


def has_staged(site):
    """The logs are gone while the file is closed, but then the report tells."""
    return site.staged_files("*.log") or (
        (site.home / "report").exists() and site.total("bytes_staged") > 0
    )


def interrupt_recovery(site, build, chance):
    for _ in range(4):
        fault = f"drain {chance.randint(1, 90)} kills {site.home}/witness"
        site.bbview(
            "drain",
            node=chance.randrange(site.nodes),
            code=None,
            command=build.root / "tests/faulty/bin/bbview",
            env={"BBVIEW_TEST_FAULT": fault},
        )


def kill_once(site, build, victim, seed):
    chance = random.Random(seed)
    arguments = [site.file, seed, STEPS]
    settings = {"mode": chance.choice(["safe", "burst"]), "max_age": chance.choice([30, 0.002])}
    job = site.start(build.program("crash"), "run", *arguments, buffer_size="64K", **settings)
    eventually(lambda: has_staged(site), "the job has staged data")
    step = chance.randint(1, STEPS - 10)
    eventually(lambda: any(row[1] >= step for row in journal(site)), "the job is under way")
    agents = site.agents()
    time.sleep(chance.random() / 300)
    ranks = job.pids = [row[0] for row in journal(site)]
    everything = ranks + agents
    kill(
        {
            "rank": [chance.choice(ranks)],
            "ranks": ranks,
            "agent": chance.sample(agents, k=min(1, len(agents))),
        }.get(victim, everything)
    )
    job.finish(check=False)
    kill(ranks)

    # Agents finish by themselves; without them it takes a drain, on the nodes in any order.
    if victim == "recovery":
        interrupt_recovery(site, build, chance)
    eventually(lambda: not site.agents(), "the agents have finished")
    if victim not in ("rank", "ranks"):
        for node in chance.sample(range(site.nodes), k=site.nodes):
            site.bbview("drain", node=node)
    command = [build.program("crash"), "check", *map(str, arguments)]
    subprocess.run(command, cwd=site.home, check=True)
    assert site.staged_files("*.log") == []


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("victim", VICTIMS)
def test_kill(new_site, build, victim, nodes, effort, seed):
    for turn in range(2 * effort):
        site = new_site(nodes, ranks=2 + turn % 2)
        kill_seed = 100 * (seed + turn) + 10 * VICTIMS.index(victim) + nodes
        print("seed", kill_seed)
        kill_once(site, build, victim, kill_seed)
        site.close()
