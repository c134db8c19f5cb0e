"""Shared machines: staged data is its user's own, and the agent answers only its own job."""

import os
import random
import socket
import stat
import struct
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.harness import COUNT, eventually, sequence, with_gaps

NOBODY = 65534
MIB = 1 << 20
STILL_WORKING = struct.pack("q", -(1 << 63))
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


def pending_bytes(ledger):
    return struct.unpack_from("q", ledger.read_bytes(), 80)[0]


def group_of(ledger):
    """The id and the secret. The stamp has the id, and so shows where the live group is."""
    data = ledger.read_bytes()
    group = data[120:128]
    return group, struct.unpack_from("40x16s", data, data.index(group, 128))[0]


def append(group, secret, offset, data):
    """The request of src/agent/wire.h, for a piece of one run."""
    numbers = [offset, offset + len(data), offset, 0, len(data)]
    return struct.pack("4sH2x8s16s5q40x", b"BBV2", 2, group, secret, *numbers) + data


def answer_to(port, request):
    """None if the agent hangs up instead."""
    with socket.create_connection(("127.0.0.1", port), 10) as connection, suppress(ConnectionError):
        connection.sendall(request)
        while len(reply := connection.recv(8, socket.MSG_WAITALL)) == 8:
            if reply != STILL_WORKING:
                return struct.unpack("q", reply)[0]
    return None


def test_bad_requests_are_dropped_and_append_nothing(new_site):
    site = new_site(2)
    job = site.start_case("hold_then_read").reach("staged")
    (agent,) = site.agents(0)
    (port,) = ports(agent)
    (ledger,) = site.dirs[0].glob("*/*.ledger")
    group, secret = group_of(ledger)
    before = pending_bytes(ledger)
    requests = {
        "a wrong secret": append(group, bytes([secret[0] ^ 1]) + secret[1:], 12, b"evil"),
        "another group": append(bytes(8), secret, 12, b"evil"),
        "too long a piece": append(group, secret, 12, b"e" * (MIB + 1)),
        "another node's stripe": append(group, secret, 2 * MIB, b"evil"),
        "a piece across stripes": append(group, secret, 2 * MIB - 2, b"evil"),
        "garbage": random.Random(0).randbytes(4096),
        "half a header": b"GET / HTTP/1.0\r\n\r\n",
    }
    for name, request in requests.items():
        assert answer_to(port, request) is None, name
        assert pending_bytes(ledger) == before, name

    # The same agent takes a sound piece, so each of those was dropped for its one fault.
    assert answer_to(port, append(group, secret, 4, b"good")) == 0
    assert pending_bytes(ledger) == before + 4
    assert site.agents(0) == [agent]
    assert job.release("staged").finish().out == "read right\n"
    written = with_gaps(site.ranks)
    assert site.file.read_bytes() == written[:4] + b"good" + written[8:]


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
