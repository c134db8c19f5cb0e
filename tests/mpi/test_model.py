"""Random programs over all of MPI-IO, against a model of the file."""

import random
import re
import signal
import time
import zlib

import pytest
from support.crash import Crash, has_staged
from support.harness import kill, send, sequence

STEPS = 500
WIDE_STEPS = 200  # with more ranks than cores, a step takes far longer

SETTINGS = {
    "safe": {},
    "burst": {"mode": "burst"},
    "cramped": {"capacity": "48K", "max_age": "3ms", "direct_io": "on"},
    "auto": {"stage": "auto"},
}

# Open MPI 4's own aggregators get some strided reads and writes wrong.
PLAIN = {"OMPI_MCA_fcoll": "individual"}
COMPONENTS = [{"OMPI_MCA_io": "^ompio"}, PLAIN | {"OMPI_MCA_sharedfp": "lockedfile"}, PLAIN]
FAILED_CALL = re.compile(r"CHECK FAILED \S+ (call\(|stat\(|file is|[^\n]*MPI_File_)")
AGGREGATORS = ["vulcan", "dynamic", "dynamic_gen2", "two_phase"]


@pytest.fixture
def seeds(request, effort, seed):
    first = zlib.crc32(request.node.name.encode()) % 1000
    return [1000 * (seed + turn) + first for turn in range(effort)]


def start(site, seed, *options, env=PLAIN, **settings):
    print("seed", seed, options, env, settings)
    site.file.unlink(missing_ok=True)
    steps = STEPS if site.nodes < 3 and "late" not in options else WIDE_STEPS
    command = [site.build.program("model"), site.file, seed, steps, *options]
    return site.start(*command, yields=True, env=env, buffer_size=1000, **settings)


def run(site, seed, *options, **settings):
    assert "libbbview" not in start(site, seed, *options, **settings).finish().err
    site.assert_clean()


def any_settings(seed, stage):
    return random.Random(seed).choice(list(SETTINGS.values())) | {"stage": stage}


def component(seed):
    return COMPONENTS[seed % len(COMPONENTS)]


def expectation(stage):
    return "as-native" if stage == "auto" else "may-pass"


@pytest.mark.parametrize("name", SETTINGS)
def test_random_program(site, name, seeds):
    all_staged = site.nodes == 1 and name in ("safe", "burst")
    for seed in seeds:
        run(site, seed, "all-staged" if all_staged else expectation(name), **SETTINGS[name])
    assert site.total("bytes_staged") > 0
    assert not all_staged or site.total("bytes_staged") > site.total("bytes_passed")


@pytest.mark.parametrize("stage", ["auto", "always"])
def test_late_ranks(new_site, stage, spread, seeds):
    site = new_site(spread)
    for seed in seeds:
        run(site, seed, expectation(stage), "late", **any_settings(seed, stage))
    assert site.total("bytes_staged") > 0


@pytest.mark.parametrize("way", ["descriptors", "groups"])
def test_other_ways_to_the_file(new_site, way, spread, seeds):
    site = new_site(spread)
    for turn, seed in enumerate(seeds):
        stage = "auto" if (spread + turn) % 2 else "always"
        mixed = (turn + spread * (way == "groups")) % 4 > 1
        both = ["descriptors", "groups", "late"] if mixed else []
        run(site, seed, "as-native", way, *both, **any_settings(seed, stage))
    # Groups that meet at the first open pass the file through from the start.
    contested = any("other_node" in report["reasons"] for report in site.reports())
    assert site.total("bytes_staged") > 0 or (way == "groups" and contested)


@pytest.mark.parametrize("stage", ["auto", "always"])
def test_hints_and_components(site, stage, seeds):
    for seed in seeds:
        run(site, seed, "as-native", "hints", env=component(seed), **any_settings(seed, stage))
    assert site.total("bytes_staged") > 0


@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_replay_under_any_hints_and_aggregator(new_site, build, aggregator, seeds):
    """Here the program has no collective call that passes through, so MPI's faults stay out."""
    if aggregator == "two_phase" and not build.from_debian:
        pytest.skip("Open MPI 5 has no such component")
    for seed in seeds:
        print("seed", seed)
        site = new_site(1 + seed % 3)
        crash = Crash(site, seed, 40, "hints")
        crash.start({"OMPI_MCA_fcoll": aggregator}, buffer_size="64K").finish()
        assert crash.succeeded() and site.total("bytes_staged") > 0
        crash.check()


def test_replay_under_a_hint_of_the_site(new_site, build):
    site = new_site(2)
    site.timeout = 30
    (site.home / "hints").write_text("romio_no_indep_rw true\n")
    env = COMPONENTS[0] | {"ROMIO_HINTS": str(site.home / "hints")}
    for preload in (None, True):
        site.file.unlink(missing_ok=True)
        site.run(build.program("blocks"), site.file, 25, 20, 0, env=env, preload=preload)
        assert site.file.read_bytes() == sequence(25 * 20 * site.ranks, first=1)
    assert site.total("bytes_staged") > 0


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("fate", ["stopped", "killed"])
def test_agent_meets_a_fate(new_site, fate, nodes, seeds):
    for seed in seeds:
        site = new_site(nodes)
        chance = random.Random(seed)
        job = start(site, seed, "may-pass", **any_settings(seed, "always"))
        deadline, struck = time.monotonic() + site.timeout, 0
        while job.process.poll() is None and time.monotonic() < deadline:
            time.sleep(chance.random() / 10)
            agent = site.agents(chance.randrange(site.nodes))
            if fate == "stopped":
                send(agent, signal.SIGSTOP)
                time.sleep(chance.random() / 10)
                send(agent, signal.SIGCONT)
            elif not struck:
                kill(agent)
            struck += len(agent)
        # What a dead agent's node holds is out of reach, which is an error but no wrong answer.
        job.finish(check=fate == "stopped" or site.nodes == 1)
        assert job.code == 0 or FAILED_CALL.search(job.err), job.err
        assert struck and has_staged(site)


@pytest.mark.parametrize("option", ["descriptors", "groups", "hints"])
def test_the_model_is_right_about_native_mpi(new_site, option, seeds):
    site = new_site(2)
    for seed in seeds:
        env = component(seed) if option == "hints" else PLAIN
        run(site, seed, "as-native", option, env=env, preload=None)
