"""Shared machines: staged data is its user's own, and the agent answers only its own job."""

import os
import socket
import stat
import struct
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.harness import COUNT, eventually, sequence, with_gaps

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


def private(site):
    return site.dirs[0] / f"bbview-{os.geteuid()}"


def test_only_the_user_can_read_staged_data(node):
    node.crash()
    assert stat.S_IMODE(private(node).stat().st_mode) == 0o700
    assert {stat.S_IMODE(p.stat().st_mode) for p in node.staged_files("*.l*")} == {0o600}


@pytest.mark.parametrize("plant", ["link", "open", pytest.param("foreign", marks=as_root)])
def test_a_planted_directory_is_refused(node, plant):
    trap = node.home / "trap" if plant == "link" else private(node)
    trap.mkdir(0o700)
    if plant == "link":
        private(node).symlink_to(trap)
    elif plant == "open":
        trap.chmod(0o777)
    else:
        os.chown(trap, NOBODY, NOBODY)
    assert "not private" in node.case("write_once").err
    assert node.file.read_bytes() == sequence(2 * COUNT)
    assert "not private" in node.bbview("drain", code=1).stderr
    assert list(trap.iterdir()) == []


@pytest.mark.parametrize("pattern", ["*.log", "*.ledger"])
@pytest.mark.parametrize("plant", ["link", pytest.param("foreign", marks=as_root)])
def test_a_planted_file_is_refused(node, plant, pattern):
    node.crash()
    victim = node.staged_files(pattern)[0]
    if plant == "link":
        victim.symlink_to(victim.rename(node.home / "planted"))
    else:
        os.chown(victim, NOBODY, NOBODY)
    node.bbview("drain", "--force", code=1)
    assert node.file.read_bytes() == b""


def test_a_link_in_place_of_the_destination_is_not_followed(node):
    node.crash()
    (node.home / "precious").write_bytes(b"precious")
    node.file.unlink()
    node.file.symlink_to("precious")
    node.bbview("drain", "--force", code=1)
    assert (node.home / "precious").read_bytes() == b"precious"


def ports(agent):
    """The loopback ports on which one of the test's own agents listens."""
    sockets = {os.readlink(fd) for fd in Path(f"/proc/{agent}/fd").iterdir() if fd.exists()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert all(address.startswith("0100007F:") for address in listening)
    return [int(address[9:], 16) for address in listening]


def test_the_agent_of_one_node_does_not_listen_or_keep_the_jobs_things(node):
    job = node.start_case("hold").reach("staged")
    (agent,) = node.agents()
    assert ports(agent) == []
    assert b"LD_PRELOAD" not in Path(f"/proc/{agent}/environ").read_bytes()
    assert os.readlink(f"/proc/{agent}/fd/1") == "/dev/null"
    assert os.getsid(agent) != os.getsid(job.pids[0])
    job.release("staged").finish()


def test_bad_requests_are_dropped_and_change_nothing(new_site):
    site = new_site(2)
    job = site.start_case("hold_then_read").reach("staged")
    (port,) = ports(site.agents(1)[0])
    (ledger,) = site.dirs[1].glob("*/*.ledger")
    wrong_token = b"BBV1" + struct.pack("I", 2) + ledger.read_bytes()[16:24] + bytes(16)
    requests = [wrong_token, b"GET / HTTP/1.0\r\n\r\n", wrong_token * 100, b"BBV1", b""]
    connections = [socket.create_connection(("127.0.0.1", port), 10) for _ in requests]
    for connection, request in zip(connections, requests):
        connection.sendall(request)
    for connection in connections:
        with connection, suppress(ConnectionResetError):
            assert connection.recv(8) == b""
    assert site.file.read_bytes() == b""
    assert job.release("staged").finish().out == "read right\n"
    assert site.file.read_bytes() == with_gaps(site.ranks)


def test_an_idle_agent_stops_listening_and_sleeps(new_site):
    site = new_site(2)
    job = site.start_case("close_without_agents").reach("staged").release("staged").reach("closed")
    (agent,) = site.agents(0)
    eventually(lambda: ports(agent) == [], "the port is closed")

    def asleep():
        before = Path(f"/proc/{agent}/status").read_text()
        time.sleep(0.3)
        return Path(f"/proc/{agent}/status").read_text() == before

    eventually(asleep, "the agent no longer wakes")
    job.release("closed").finish()


def test_agents_that_cannot_meet_make_files_pass_through(new_site):
    site = new_site(2)
    assert "BBVIEW_INTERFACE" in site.case("write_once", interface="none0").err
    assert site.reports()[0]["reasons"] == {"no_agent": 3}
    assert site.file.read_bytes() == sequence(3 * COUNT)
