"""Failing the Nth system call or allocation ends in right bytes, or in a reported error with the
data recoverable. With --effort 60 or more, every N is tried."""

import struct
import subprocess

import pytest
from support.harness import eventually, with_gaps

# These steps include a sync, a read, a reopen and an independent write.
PROGRAM = [1, 7]


def fail_once(site, build, who, number, how):
    """Returns whether the process made that many calls."""
    faulty = build.root / "tests/faulty"
    site.library = faulty / "lib/libbbview.so"
    site.timeout = 60
    env = {"BBVIEW_TEST_FAULT": f"{who} {number} {how} {site.home}/witness"}
    settings = {"mode": "burst" if number % 2 or who == "agent" else "safe", "buffer_size": "256K"}
    site.run(build.program("crash"), "run", site.file, *PROGRAM, env=env, **settings)

    rows = struct.iter_unpack("4q", (site.home / "journal").read_bytes()[8:72])
    reported = any(row[3] != 1 for row in rows)
    eventually(lambda: not site.agents(), "the agents have left")
    if reported:
        site.on_each_node("drain")
    command = [build.program("crash"), "check", site.file, *map(str, PROGRAM)]
    subprocess.run(command, cwd=site.home, check=True)
    return (site.home / "witness").exists()


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("how", ["once", "always"])
@pytest.mark.parametrize("who", ["0", "1", "agent"])
def test_nth_call_fails(new_site, build, who, how, nodes, effort, seed):
    stride = max(1, 60 // effort)
    tried = 0
    for number in range(1 + (seed + 7 * nodes + len(how)) % stride, 100000, stride):
        print("call", number)
        site = new_site(nodes, ranks=2)
        if not fail_once(site, build, who, number, how):
            break
        site.close()
        tried += 1
    assert tried > 0
    # The last run met no fault, so it shows that the faults fell on the staged path.
    assert site.total("bytes_staged") > 0


@pytest.mark.parametrize("how", ["once", "always", "kills"])
def test_nth_call_of_a_drain_fails(new_site, build, how, effort):
    faulty = build.root / "tests/faulty/bin/bbview"
    for number in range(1, 100000, max(1, 15 // effort)):
        print("call", number)
        site = new_site(1, ranks=2)
        site.crash()
        env = {"BBVIEW_TEST_FAULT": f"drain {number} {how} {site.home}/witness"}
        if site.bbview("drain", code=None, command=faulty, env=env).returncode != 0:
            site.bbview("drain")
        assert site.file.read_bytes() == with_gaps(2)
        if not (site.home / "witness").exists():
            break
        site.close()
    assert number > 1
