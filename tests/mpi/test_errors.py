"""Devices that fail, and systems that differ from a local disk: no error is lost, nor any data."""

import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.harness import COUNT, eventually, send, sequence, with_gaps
from support.scenes import (
    UNPRIVILEGED,
    WORDS,
    as_root,
    mocked,
    mounted,
    run,
    start,
    stop_agents,
)

LUSTRE, UNKNOWN = 0x0BD00BD0, 0x12345678
SHARED = {"wekafs": 0x18031977, "gfs2": 0x01161970, "unknown": UNKNOWN}


def lines(job):
    return sorted(job.out.splitlines())


@as_root
@pytest.mark.parametrize("nodes, ranks, variant", [(1, 1, "sync"), (2, 3, "sync"), (2, 2, "close")])
def test_a_failed_write_back_is_reported_once(new_site, small_disk, nodes, ranks, variant):
    site = new_site(nodes, ranks)
    expected = [f"{variant} failed"]
    if variant == "sync":
        expected += ["second sync succeeded", "close succeeded"]
    resize = small_disk(site.home / "store", "1m")
    with mounted(site.home / "store/image", site.home / "disk") as disk:
        site.file = disk / "out.dat"
        job = start(site, "write_back_fails_once", variant, stage="always", max_age="0.2")
        job.reach("landed")
        assert subprocess.run(["sync", site.file], capture_output=True).returncode
        resize("80m")
        assert lines(job.release("landed").finish()) == sorted(expected * site.ranks)


@pytest.mark.parametrize(
    "nodes, mode, removed", [(1, "safe", "all"), (2, "burst", "all"), (1, "burst", "files")]
)
def test_nothing_is_lost_when_the_staging_directory_is_removed(new_site, nodes, mode, removed):
    site = new_site(nodes, ranks=2)
    job = start(site, "six_pieces", mode=mode).reach("opened").release("opened").reach("staged")
    for path in site.dirs if removed == "all" else site.staged_files():
        (shutil.rmtree if removed == "all" else Path.unlink)(path)
    job.release("staged").reach("written").release("written").finish()
    site.on_each_node("wait")
    assert site.file.read_bytes() == sequence(12 * WORDS)


@pytest.mark.parametrize("variant", ["shared", "unreadable"])
def test_a_large_view_fails_no_independent_call(node, variant):
    run(node, "independent_call_under_a_large_view", variant, under=UNPRIVILEGED, stage="always")
    assert node.total("bytes_staged") >= 4 * 80000
    assert node.file.read_bytes() == sequence(80000)


@pytest.mark.parametrize("call", ["set_size", "preallocate"])
def test_ranks_that_pass_different_sizes_get_what_mpi_gives(node, call):
    if (node.build.kind, call) == ("openmpi", "set_size"):
        pytest.skip("Open MPI itself hangs")

    def outcome(**settings):
        job = run(node, "sizes_differ", call, **settings)
        files = {path: path.read_bytes() for path in node.home.glob("out.dat.*")}
        for path in files:
            path.unlink()
        return lines(job), files

    native = outcome(mode="off")
    assert outcome(stage="always") == native
    assert node.total("bytes_staged") == 2 * 8 * WORDS


@pytest.mark.parametrize("system", SHARED)
def test_staging_on_a_file_system_not_known_to_be_local_is_refused(node, system):
    job = run(node, "write_once", **mocked(node, type=SHARED[system], under=node.dirs[0]))
    assert "BBVIEW_DIR" in job.err and node.total("bytes_staged") == 0
    assert node.file.read_bytes() == sequence(2 * COUNT)


@pytest.mark.parametrize("nodes, system", [(1, LUSTRE), (2, UNKNOWN)])
def test_logs_are_kept_until_a_client_that_may_drop_data_has_synced(new_site, nodes, system):
    site = new_site(nodes, ranks=2)
    plan = mocked(site, type=system, under=site.file, fail="flush")
    job = start(site, "hold", stage="always", **plan).reach("staged")
    stop_agents(site)
    assert job.release("staged").finish().out == "close 0\n" * site.ranks
    assert site.staged_files("*.log")
    send(site.agents(), signal.SIGCONT)
    site.on_each_node("wait", code=None)
    assert site.file.read_bytes() == with_gaps(site.ranks)


@as_root
@pytest.mark.parametrize("version, room", [(1, 1 << 20), (2, 1 << 20), (2, 1 << 40)])
def test_staging_in_memory_respects_the_cgroups_limit(node, small_disk, version, room):
    if (":memory:" in Path("/proc/self/cgroup").read_text()) < (version == 1):
        pytest.skip("this kernel has no memory cgroup of version 1")
    small_disk(node.dirs[0], "1g")
    # Plain files, which only the ranks see, stand in for the kernel's.
    used = 1 << 20
    names = {
        1: ["memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"],
        2: ["memory.max", "memory.current"],
    }
    (node.home / "cgroup/memory").mkdir(parents=True)
    for name, value in zip(names[version], [used + room, used]):
        (node.home / "cgroup" / name).write_text(f"{value}\n")
    script = 'mount --bind cgroup /sys/fs/cgroup && exec "$@"'
    run(node, "write_once", under=["unshare", "--cgroup", "--mount", "sh", "-c", script, "sh"])
    assert node.total("bytes_staged") == (8 * COUNT if room > 8 * COUNT else 0)
    assert node.file.read_bytes() == sequence(2 * COUNT)


def test_a_file_that_mpi_reaches_without_a_descriptor_passes_through(node):
    node.file.touch()
    run(node, "write_anew", **mocked(node, object=node.file))
    assert node.total("bytes_staged") == 0 and node.file.read_bytes() == b""
    assert (node.home / "out.dat.object").read_bytes() == sequence(12 * WORDS, 5000)


def test_a_file_whose_marker_cannot_be_read_is_not_taken_for_whole(node):
    node.crash("hold_after_sync", mode="burst")
    options = mocked(node, fail="xattr") | {"dir": node.home / "elsewhere"}
    job = start(node, "read_once", **options).finish(check=False)
    assert "found 0" not in job.out or "libbbview" in job.err


def test_ranks_stay_together_when_a_vote_fails(new_site):
    site = new_site(2, ranks=2)
    # Left to themselves, one rank would stage and the other would not.
    site.dirs[1].rmdir()
    site.dirs[1].touch()
    job = run(site, "write_whatever_happens", **mocked(site, fail="reduce"))
    if job.out != "writing failed\n" * 2:
        assert job.out == "writing succeeded\n" * 2
        assert site.file.read_bytes() == sequence(2 * WORDS)


@pytest.fixture
def networks(new_site):
    """A site whose two nodes each have a network namespace, joined by the interface `fabric`. In
    each, the first interface has a link-local address and leads nowhere."""
    site = new_site(2, ranks=2)
    del site.env["BBVIEW_INTERFACE"]
    with ExitStack() as stack:
        holders = []
        for rank in range(2):
            command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
            holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(holder).stdout.readline()
            (site.home / f"net.{rank}").symlink_to(f"/proc/{holder.pid}/ns/net")
            holders.append(holder.pid)

        def configure(rank, *commands):
            command = ["nsenter", f"--net={site.home}/net.{rank}", "ip", "-batch", "-"]
            subprocess.run(command, input="\n".join(commands), text=True, check=True)

        for rank in range(2):
            configure(
                rank,
                "link add service type veth peer name stub",
                f"address add 169.254.7.{rank + 1}/32 dev service",
                *(f"link set {name} up" for name in ("lo", "service", "stub")),
            )
        configure(0, f"link add fabric type veth peer name fabric netns {holders[1]}")

        def connect(prefix):
            for rank in range(2):
                address = f"address add 192.0.2.{rank + 1}/{prefix} dev fabric"
                configure(rank, address, "link set fabric up")
            return site, holders

        yield connect


@as_root
def test_agents_meet_although_a_link_local_address_comes_first(networks):
    site, _ = networks(prefix=24)
    job = start(site, "files_on_separate_networks", stage="always")
    assert job.reach("first").release("first").finish().err == ""
    assert site.total("bytes_staged") == 4 * 8 * WORDS


@as_root
def test_agents_that_cannot_meet_do_not_try_again_for_each_file(networks):
    site, holders = networks(prefix=32)

    def attempts():
        tables = [Path(f"/proc/{pid}/net/snmp").read_text().splitlines() for pid in holders]
        return sum(int(dict(zip(*map(str.split, rows[:2])))["OutNoRoutes"]) for rows in tables)

    job = start(site, "files_on_separate_networks", stage="always").reach("first")
    for_one_file = eventually(attempts, "a rank has tried", seconds=1)
    assert "BBVIEW_INTERFACE" in job.release("first").finish().err
    assert attempts() == for_one_file
