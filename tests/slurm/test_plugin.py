"""The plugin's options, what it tells a job, whom it acts as, and the manual's job scripts."""

import fcntl
import json
import os
import re

import pytest
from cluster import TESTER, start
from support.harness import SOURCE, eventually

MANUAL = (SOURCE / "docs/slurm.md").read_text()


@pytest.fixture(scope="module")
def cluster(build):
    with start(build, plugin="timeout=6s") as started:
        yield started


def variables(cluster, *options, env=None):
    lines = cluster.run("srun", "--mpi=none", *options, "env", env=env).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def new_directory(cluster, name):
    (cluster.home / name).mkdir()
    os.chown(cluster.home / name, TESTER, TESTER)
    return cluster.home / name


def test_the_option_preloads_and_every_step_is_guarded(cluster):
    plain = variables(cluster, env={"BBVIEW_GUARDED": "1:/elsewhere"})
    assert "LD_PRELOAD" not in plain and plain["BBVIEW_GUARDED"] == f"{plain['SLURM_JOB_ID']}:/tmp"
    asked = variables(cluster, "--bbview", env={"LD_PRELOAD": "libm.so.6", "BBVIEW_MODE": "burst"})
    assert asked["LD_PRELOAD"] == f"{cluster.prefix}/lib/libbbview.so:libm.so.6"
    assert asked["BBVIEW_MODE"] == "burst"
    assert variables(cluster, "--bbview=Detached")["BBVIEW_MODE"] == "detached"
    refused = cluster.run("srun", "--bbview=fast", "true", check=False)
    assert refused.returncode and "safe, burst" in refused.stderr


def test_a_site_turns_it_on_for_every_step(build):
    """With the lines of the manual, and its paths moved into the test's directory."""
    arguments = re.search(r"^required \S+/spank.so (.*)", MANUAL, re.M)[1]
    with start(build, plugin=arguments) as cluster:
        text = re.search(r"```ini\n(.*?)```", MANUAL, re.S)[1]
        (cluster.prefix / "etc").mkdir()
        (cluster.prefix / "etc/bbview.conf").write_text(text.replace("= /", f"= {cluster.home}/"))
        local, reports = new_directory(cluster, "local"), cluster.home / "shared/bbview-reports"
        reports.mkdir(parents=True)
        reports.chmod(0o1777)
        assert "LD_PRELOAD" not in variables(cluster, "--bbview=off")

        job = cluster.submit("srun ./simulation && rm out.dat written.*; srun ./simulation wait")
        eventually(lambda: list(reports.iterdir()), "the first close")
        eventually(lambda: cluster.run("squeue", "-hs", "-o%i").stdout.count(".1"), "step 1 runs")
        assert job.await_writes() and list(local.glob("tester/*/*.log"))
        cluster.run("scancel", job.id)
        job.finish()
        assert job.is_whole() and not list(local.glob("tester/*/*.log"))
        line = json.loads((reports / "tester.node1.jsonl").read_text().splitlines()[0])
        assert (line["user"], line["job"], line["program"]) == ("tester", job.id, "simulation")


@pytest.mark.parametrize("script", re.findall(r"```sh\n(#!.*?)```", MANUAL, re.S), ids=lambda _: "")
def test_the_manuals_job_scripts(cluster, script):
    job = cluster.submit(script)
    assert job.finish() == "COMPLETED", job.output
    assert job.await_writes() and job.is_whole()


def test_the_file_is_whole_when_srun_returns_from_a_killed_step(cluster):
    job = cluster.submit("srun --bbview ./simulation wait; cp out.dat copy")
    assert job.await_writes() and not job.is_whole()
    cluster.run("scancel", "--signal=KILL", f"{job.id}.0")
    job.finish()
    assert job.is_whole() and (job.home / "copy").read_bytes() == job.file.read_bytes()


def test_ranks_that_a_batch_script_starts_itself_are_drained(cluster, build):
    """Neither launcher needs a step for its own node."""
    launch = {"openmpi": "--oversubscribe --bind-to none", "mpich": "-launcher fork"}[build.kind]
    job = cluster.submit(f"{build.launcher} {launch} -n 2 ./simulation wait", "--bbview")
    assert job.await_writes() and not job.is_whole()
    cluster.run("scancel", "--signal=KILL", "--full", job.id)
    job.finish()
    assert job.is_whole(), job.output


def test_it_drains_as_the_user_and_says_what_it_could_not_land(cluster):
    env = {"BBVIEW_DIR": str(new_directory(cluster, "refused"))}
    job = cluster.submit("srun --bbview ./simulation wait", env=env)
    assert job.await_writes()
    os.chown(job.file, 0, 0)
    cluster.run("scancel", "--signal=KILL", f"{job.id}.0")
    job.finish()
    assert "could not land" in job.output and "Permission denied" in job.output
    assert str(job.file) in job.output and not job.is_whole()
    os.chown(job.file, TESTER, TESTER)
    cluster.run("bbview", "drain", env=env)
    assert job.is_whole()


def test_a_drain_that_hangs_lets_srun_go_and_is_tried_again(cluster):
    stage = new_directory(cluster, "stuck")
    job = cluster.submit(f"BBVIEW_DIR={stage} srun --bbview ./simulation wait")
    assert job.await_writes()
    with next(stage.glob("*/usage")).open("r+") as usage:
        # Whoever opens the staging directory waits for this lock.
        fcntl.lockf(usage, fcntl.LOCK_EX, 1)
        cluster.run("scancel", "--signal=KILL", f"{job.id}.0")
        eventually(lambda: "has not landed all of its staged data yet" in job.output, "it says so")
    job.finish()
    assert job.is_whole()


def test_tmp_is_not_wiped_under_a_step_that_is_slow_to_end(cluster):
    task = 'trap "sleep 1; exit" TERM; ./simulation wait & wait'
    job = cluster.submit(f"srun --bbview sh -c '{task}'")
    assert job.await_writes() and not job.is_whole()
    cluster.run("scancel", job.id)
    job.finish()
    assert job.is_whole(), job.output
