"""Nodes that are truly separate, over a network file system."""

import os
import shutil
import subprocess
import sys

import pytest
from support.harness import SOURCE


def run_on_hosts(node, mode, program, nodes=2, **env):
    build = node.build
    if os.geteuid() != 0:
        pytest.skip("needs root, for namespaces and mounts")
    build.need(shutil.which("glusterfsd"), "GlusterFS")
    del node.env["BBVIEW_INTERFACE"]
    env |= {"LIBRARY": str(build.library), "BBVIEW_MODE": mode}
    env |= {"OMPI_MCA_fcoll": "individual", "UCX_TLS": "self,posix"}
    arguments = [SOURCE / "tests/system/two-hosts", build.launcher, build.program(program[0])]
    result = node.bbview(*arguments, *program[1:], command=SOURCE / "scripts/with-gluster", env=env)
    assert "libbbview" not in result.stderr
    assert max(report["nodes"] for report in node.reports()) == nodes
    assert node.total("bytes_staged") > 0


@pytest.mark.parametrize(
    "mode, program",
    [
        ("safe", ["model", "shared/out.dat", 5, 250, "may-pass"]),
        ("burst", ["model", "shared/out.dat", 6, 250, "may-pass"]),
        ("safe", ["cases", "direct_io_follows_the_layout", "shared/out.dat"]),
        ("burst", ["cases", "nothing_changes_after_a_burst_close", "shared/out.dat"]),
        ("safe", ["cases", "shared_pointer_beside_another_handle", "shared/out.dat"]),
        ("safe", ["cases", "recall_while_asleep", "shared/out.dat"]),
    ],
)
def test_separate_hosts(node, mode, program):
    run_on_hosts(node, mode, program, COHERENT="1", BBVIEW_BUFFER_SIZE="3000")


def test_a_client_that_caches_still_shows_a_rank_its_own_writes(node):
    run_on_hosts(node, "safe", ["cases", "own_writes_read_back", "shared/new.dat"])


@pytest.mark.parametrize(
    "case, variant",
    [
        ("writers_come_back", "reads"),
        ("outsider_was_there_first", "this_job descriptor"),
        ("outsider_opens_at_the_same_time", ""),
    ],
)
def test_part_of_a_job_on_a_network_file_system(node, case, variant):
    program = ["cases", case, "shared/new.dat"]
    run_on_hosts(node, "safe", program, nodes=1, COHERENT="1", VARIANT=variant)


@pytest.mark.parametrize(
    "suite, selection",
    [("test_kills.py", "test_kill and nodes2"), ("test_faults.py", "any_node and nodes2")],
)
def test_sweeps_on_distant_hosts(node, build, suite, selection, effort, seed):
    if effort == 1 or build.kind != "mpich" or os.geteuid() != 0:
        pytest.skip("needs --effort, MPICH and root")
    if not shutil.which("wirefilter"):
        pytest.skip("needs vde-switch and vde-wirefilter")
    command = [SOURCE / "scripts/with-gluster", SOURCE / "tests/system/two-hosts", "--beside"]
    command += [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
    command += [SOURCE / "tests/mpi" / suite, "-k", selection, "--build", build.root]
    command += [f"--effort={effort // 2}", f"--seed={seed}"]
    env = node.env | {"COHERENT": "1", "DELAY": "1"}
    subprocess.run(command, cwd=node.home, env=env, check=True, timeout=300 * effort)
