"""Write-back, burst and detached modes, capacity, and destinations that fail."""

import json
import signal

import pytest
from support.harness import COUNT, eventually, kill, send, sequence, with_gaps


@pytest.mark.parametrize(
    "name, settings",
    [
        ("long_extents_land_by_themselves", {}),
        ("old_data_lands_by_itself", {"max_age": "0.2"}),
        ("flush_on_request", {"mode": "burst"}),
    ],
)
def test_data_lands_before_close(site, name, settings):
    job = site.start_case(name, **settings).reach("landed")
    expected = sequence(COUNT * site.ranks) if "long" in name else with_gaps(site.ranks)
    assert site.file.read_bytes() == expected
    job.release("landed").finish()
    site.assert_clean()


def close_early(site, mode):
    job = site.start_case("close_without_agents", mode=mode).reach("staged")
    eventually(lambda: len(site.agents()) == site.nodes, "each node has one agent")
    send(site.agents(), signal.SIGSTOP)
    job.release("staged").reach("closed")
    assert site.file.read_bytes() == b""
    return job.release("closed")


def test_burst_close_does_not_wait_but_finalize_does(site):
    job = close_early(site, "burst")
    kill(site.agents())
    job.finish()
    assert site.file.read_bytes() == with_gaps(site.ranks)


def test_detached_leaves_the_waiting_to_the_job_script(site):
    close_early(site, "detached").finish()
    assert sum(json.loads(r.stdout)["bytes"] for r in site.on_each_node("status", "--json")) > 0
    assert "timed out" in site.bbview("wait", "--timeout", "0.1", site.file, code=3).stderr
    send(site.agents(), signal.SIGCONT)
    site.bbview("wait", site.file)
    assert site.file.read_bytes() == with_gaps(site.ranks)
    site.assert_clean()


@pytest.mark.parametrize("consistency", ["posix", "mpi"])
def test_nothing_changes_inside_the_job_after_a_burst_close(site, consistency):
    job = site.case("nothing_changes_after_a_burst_close", mode="burst", consistency=consistency)
    assert "libbbview" not in job.err
    site.assert_clean()


def test_a_job_writes_100_times_the_capacity(site):
    site.case("outgrow_capacity", capacity="256K")
    assert site.reports()[0]["flush_causes"]["capacity"] > 0
    site.assert_clean()


def test_a_staging_device_that_fills_up_goes_unnoticed(site, small_disk):
    for directory in site.dirs:
        small_disk(directory, "256k")
    site.case("outgrow_capacity", capacity="1T")
    site.assert_clean()


def test_a_full_destination_fails_on_every_rank_and_keeps_the_logs(site, small_disk):
    resize = small_disk(site.home / "full", "3m")
    site.file = site.home / "full/out.dat"
    assert "No space left" in site.case("destination_is_full").err
    eventually(lambda: not site.agents(), "the agents have given up")
    assert "No space left" in "".join(r.stdout for r in site.on_each_node("status", code=None))
    assert 1 in [result.returncode for result in site.on_each_node("drain", code=None)]
    resize("8m")
    site.on_each_node("drain")
    assert site.file.read_bytes() == sequence(COUNT * site.ranks)
    site.assert_clean()


def test_an_error_on_one_rank_is_an_error_on_all(site, small_disk):
    small_disk(site.home / "full", "512k")
    site.case("error_on_one_rank", site.home / "full/out.dat")


def test_a_failure_after_close_is_reported_everywhere(site, small_disk):
    resize = small_disk(site.home / "full", "512k")
    site.file = site.home / "full/out.dat"
    job = site.start_case("destination_fills_after_close", mode="burst").reach("staged")
    send(site.agents(), signal.SIGSTOP)
    job.release("staged").reach("closed")
    send(site.agents(), signal.SIGCONT)
    assert "finalize failed" in job.release("closed").finish().out
    results = site.on_each_node("wait", code=None)
    assert any(result.returncode == 1 and "No space left" in result.stderr for result in results)
    resize("8m")
    site.on_each_node("wait")
    assert site.file.read_bytes() == sequence(COUNT * site.ranks)
