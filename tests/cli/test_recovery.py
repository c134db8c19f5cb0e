"""What a dead job leaves, and what the next job and `bbview` make of it."""

import json
import os
import pty
import shutil
import signal
import struct
import subprocess
import tarfile
import time
import uuid

import pytest
from support.harness import COUNT, SOURCE, eventually, kill, send, sequence, with_gaps
from support.scenes import UNPRIVILEGED, WORDS, as_root, markers, mounted, run, start, stop_agents

NEWER = sequence(12 * WORDS, 5000)


def flip_byte(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0xFF]))


def test_agents_finish_the_files_of_a_job_that_aborted(site):
    assert site.start_case("abort_with_data_staged").finish(check=False).code != 0
    site.assert_clean()
    assert site.file.read_bytes() == with_gaps(site.ranks)


def test_status_dry_run_and_drain(site):
    site.file = site.home / "a 'name' $(with) \n much in it"
    site.crash()
    (row,) = json.loads(site.bbview("status", "--json", code=1).stdout)["files"]
    assert (row["path"], row["state"], row["error"]) == (str(site.file), "orphaned", None)
    assert row["bytes"] == 400 * (site.ranks - site.nodes + 1) and 0 <= row["age_seconds"] < 60
    assert "$(with) \\x0a much" in site.bbview("status", code=1).stdout
    assert site.bbview("drain", "--dry-run").stdout.startswith("would land")
    assert site.bbview("drain", "another-file").stdout == ""
    assert site.file.read_bytes() == b""
    for node in reversed(range(site.nodes)):
        assert site.bbview("drain", site.file.name, node=node).stdout.startswith("landed")
    assert site.file.read_bytes() == with_gaps(site.ranks)
    assert site.bbview("status").stdout.startswith("Nothing is staged")
    site.assert_clean()


def test_wait_drains_when_no_agent_lives_and_shows_progress(node):
    node.crash()
    screen, terminal = pty.openpty()
    command = [node.build.command, "wait", "--dir", node.dirs[0]]
    subprocess.run(command, stderr=terminal, check=True, timeout=60)
    assert b"% of 800 B  out.dat" in os.read(screen, 1000)
    assert node.file.read_bytes() == with_gaps(2)


def test_the_next_job_finishes_files_that_it_never_opens(site):
    site.crash()
    site.case("nothing")
    site.assert_clean()
    assert site.file.read_bytes() == with_gaps(site.ranks)


def test_a_restart_reads_what_the_dead_job_wrote(site):
    site.crash()
    assert site.case("read_once").out == "found 2\n" * site.ranks


def test_a_restart_that_rewrites_the_file_keeps_its_own_bytes(site):
    site.crash()
    site.case("write_once")
    site.on_each_node("drain")
    assert site.file.read_bytes() == sequence(COUNT * site.ranks)


def test_another_node_hears_that_the_file_is_incomplete(node):
    node.crash()
    elsewhere = node.home / "elsewhere"
    assert "is incomplete" in node.start_case("read_once", dir=elsewhere).finish(check=False).err
    node.case("write_once", dir=elsewhere)
    assert "modified" in node.bbview("drain", code=1).stderr
    assert node.file.read_bytes() == sequence(2 * COUNT)


def replace(path):
    path.unlink()
    path.write_bytes(b"newer")


@pytest.mark.parametrize("change", [replace, lambda path: path.write_bytes(b"newer")])
def test_a_newer_file_is_protected_until_force(site, change):
    site.crash()
    change(site.file)
    for result in site.on_each_node("drain", code=1):
        assert "--force" in result.stderr
    site.case("nothing")
    assert site.file.read_bytes() == b"newer"
    site.on_each_node("drain", "--force")
    assert site.file.read_bytes()[8:] == with_gaps(site.ranks)[8:]


def test_a_truncated_file_is_protected(node):
    node.file.write_bytes(bytes(100))
    times = node.file.stat()
    node.crash()
    os.truncate(node.file, 50)
    os.utime(node.file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "truncated" in node.bbview("drain", code=1).stderr


def test_a_job_on_a_newer_file_sets_the_old_data_aside(node):
    node.crash()
    replace(node.file)
    node.case("write_once")
    node.bbview("drain", code=1)
    assert node.file.read_bytes() == sequence(2 * COUNT)
    node.bbview("drain", "--discard", code=2)
    node.bbview("drain", "--discard", node.file)
    assert node.file.read_bytes() == sequence(2 * COUNT)
    node.assert_clean()


def test_data_can_be_redirected(site):
    site.file.write_bytes(bytes(5000) + b"landed earlier")
    site.crash()
    (site.home / "rescue").mkdir()
    site.on_each_node("drain", "--to", "rescue")
    expected = with_gaps(site.ranks).ljust(5000, b"\0") + b"landed earlier"
    assert (site.home / "rescue/out.dat").read_bytes() == expected
    assert site.staged_files() == []


def test_a_bad_checksum_never_reaches_the_destination(node):
    node.crash()
    log = node.staged_files("*.log")[0]
    flip_byte(log, 100)
    message = node.bbview("drain", code=1).stderr
    assert str(node.file) in message and log.name in message
    assert "bytes 0-795 of the file" in message or "bytes 800-1595 of the file" in message
    assert node.file.read_bytes() == b"" and log.exists()
    assert "damaged" in node.bbview("status", code=1).stdout
    node.bbview("drain", "--skip-damaged")
    whole = with_gaps(2)
    assert node.file.read_bytes() in (whole[:796], bytes(800) + whole[800:])


def test_damage_under_a_living_job_fails_its_close(site):
    job = site.start_case("hold").reach("staged")
    flip_byte(site.staged_files("*.log")[0], 100)
    assert job.release("staged").finish().out == "close 0\n" * site.ranks
    assert "damaged" in job.err and site.staged_files("*.log")


def spread(data):
    """The file that `data` makes under the variant "gaps"."""
    return bytes(x for byte in data for x in (byte, 0))[:-1]


def tear_last_record(site, tear):
    """Leaves six pieces staged, the first of them synced, and tears the last rank's last one."""
    job = start(site, "six_pieces", "gaps sync", mode="burst", stage="always")
    job.reach("opened").release("opened").reach("staged").release("staged").reach("written")
    kill(job.pids + site.agents())
    job.finish(check=False)
    last = sequence(WORDS, 11 * WORDS)
    (log,) = (log for log in site.staged_files("*.log") if last in log.read_bytes())
    data = log.read_bytes()
    middle = data.index(last) + len(last) // 2
    log.write_bytes(data[:middle].ljust(len(data) if tear == "zeroed" else 0, b"\0"))


@as_root
@pytest.mark.parametrize("tear", ["zeroed", "cut"])
def test_a_torn_last_record_is_dropped_only_after_a_reboot(node, tear):
    tear_last_record(node, tear)
    assert "damaged" in node.bbview("drain", code=1).stderr
    assert node.file.read_bytes() == b""
    (node.home / "boot").write_text(f"{uuid.uuid4()}\n")
    script = 'mount --bind boot /proc/sys/kernel/random/boot_id && exec "$0" drain'
    node.bbview("--mount", "sh", "-c", script, node.build.command, command="unshare")
    assert node.file.read_bytes() == spread(sequence(11 * WORDS))


def test_an_unknown_version_is_kept_untouched(node):
    node.crash()
    (ledger,) = node.staged_files("*.ledger")
    with ledger.open("r+b") as file:
        file.seek(8)
        file.write(struct.pack("q", 99))
    before = {path: path.read_bytes() for path in node.staged_files("*.l*")}
    assert "version" in node.bbview("drain", "--force", code=1).stderr
    assert node.file.read_bytes() == b""
    assert "version" in node.case("write_once").err
    assert node.file.read_bytes() == sequence(2 * COUNT)
    assert {path: path.read_bytes() for path in before} == before


def test_data_synced_in_burst_mode_survives_a_reboot(node):
    node.crash("hold_after_sync", mode="burst")
    (ledger,) = node.staged_files("*.ledger")
    with ledger.open("r+b") as file:
        file.seek(32)
        file.write(b"old boot")
        file.seek(4608)
        file.write(b"\xff" * 7680)
    node.bbview("drain")
    assert node.file.read_bytes() == with_gaps(2)


def test_a_failed_recall_is_an_error_and_never_stale_data(new_site):
    site = new_site(2)
    job = site.start_case("hold_then_read").reach("staged")
    kill(eventually(lambda: site.agents(1), "the agent runs"))
    assert job.release("staged").finish().out == "read failed\n"
    assert site.file.read_bytes() == with_gaps(site.ranks)


@pytest.mark.parametrize("fixture", sorted((SOURCE / "tests/fixtures").glob("format-*.tar.gz")))
def test_staged_data_of_every_format_version_drains(node, fixture):
    with tarfile.open(fixture) as archive:
        archive.extractall(node.home / "fixture")
    private = node.dirs[0] / f"bbview-{os.geteuid()}"
    shutil.copytree(node.home / "fixture/staged", private)
    private.chmod(0o700)
    (row,) = json.loads(node.bbview("status", "--json", code=1).stdout)["files"]
    node.bbview("drain", "--to", node.file, row["path"])
    assert node.file.read_bytes() == (node.home / "fixture/expected").read_bytes()


def write_anew(site, how):
    if how == "cp":
        (site.home / "good").write_bytes(NEWER)
        subprocess.run(["cp", site.home / "good", site.file], check=True)
    else:
        run(site, "write_anew", how, dir=site.home / "elsewhere")
    assert site.file.read_bytes() == NEWER


def close_while_agents_stand_still(site, mode, **options):
    job = start(site, "close_without_agents", mode=mode, stage="always", **options).reach("staged")
    stop_agents(site)
    return job.release("staged").reach("closed")


@pytest.mark.parametrize(
    "nodes, end, how",
    [(1, "death", "job"), (2, "death", "set_size"), (1, "death", "cp"), (2, "close", "cp")],
)
def test_an_agent_that_was_stalled_lands_nothing_on_newer_data(new_site, nodes, end, how):
    site = new_site(nodes, ranks=2)
    if end == "close":
        close_while_agents_stand_still(site, "detached").release("closed").finish()
    else:
        job = site.start_case("hold").reach("staged")
        stop_agents(site)
        kill(job.pids)
        job.finish(check=False)
    write_anew(site, how)
    send(site.agents(), signal.SIGCONT)
    eventually(lambda: not site.agents(), "the agents have left")
    assert site.file.read_bytes() == NEWER


@pytest.mark.parametrize("how", ["job", "cp"])
@pytest.mark.parametrize("refused_before", [False, True])
def test_a_file_that_is_whole_again_after_a_crash_opens(node, how, refused_before):
    node.crash()
    write_anew(node, how)
    if refused_before:
        node.bbview("drain", code=1)
    for directory in (node.home / "elsewhere", node.dirs[0]):
        job = run(node, "read_once", dir=directory)
        assert job.out == "found 5002\n" * 2 and "incomplete" not in job.err
    node.bbview("drain", code=1)
    assert node.file.read_bytes() == NEWER


@pytest.mark.parametrize("how", ["job", "cp"])
def test_a_file_that_was_closed_but_never_landed_opens_once_it_is_whole(node, how):
    close_while_agents_stand_still(node, "detached").release("closed").finish()
    kill(node.agents())
    write_anew(node, how)
    assert run(node, "read_once", dir=node.home / "elsewhere").out == "found 5002\n" * 2
    node.bbview("drain", code=1)
    assert node.file.read_bytes() == NEWER


@as_root
@pytest.mark.parametrize("rewritten", [False, True])
def test_a_rewrite_is_told_from_none_where_times_are_whole_seconds(node, rewritten):
    with mounted(node.home / "image", node.home / "disk", "-I", "128") as disk:
        node.file = disk / "out.dat"
        node.file.write_bytes(bytes(len(NEWER)))
        assert node.file.stat().st_mtime_ns % 10**9 == 0
        job = start(node, "six_pieces", "gaps", stage="always").reach("opened")
        # The file's last change, the job's write and the rewrite then share one second.
        time.sleep(1.02 - time.time() % 1)
        os.utime(node.file)
        kill(job.release("opened").reach("staged").pids + node.agents())
        if rewritten:
            node.file.write_bytes(NEWER)
        node.bbview("drain", code=int(rewritten))
        landed = spread(sequence(2 * WORDS)).ljust(len(NEWER), b"\0")
        assert node.file.read_bytes() == (NEWER if rewritten else landed)


def test_a_file_made_read_only_after_a_burst_close_is_completed(site):
    job = close_while_agents_stand_still(site, "burst", under=UNPRIVILEGED)
    site.file.chmod(0o444)
    send(site.agents(), signal.SIGCONT)
    job.release("closed").finish()
    site.assert_clean()
    assert site.file.read_bytes() == with_gaps(site.ranks)
    assert site.file.stat().st_mode & 0o777 == 0o444


@pytest.mark.parametrize("where", ["node0", "elsewhere"])
def test_discard_on_a_read_only_file_works_or_fails(node, where):
    node.crash()
    node.file.chmod(0o444)
    (node.home / where).mkdir(exist_ok=True)
    line = [*UNPRIVILEGED, node.build.command, "drain", "--dir", where, "--discard", node.file]
    result = node.bbview(*line[1:], command=line[0], code=None)
    assert result.stderr if result.returncode else not markers(node.file)
    assert node.file.stat().st_mode & 0o777 == 0o444


@pytest.mark.parametrize("command", ["wait", "drain", "status"])
def test_a_command_that_finds_no_staging_area_says_so(node, command):
    assert str(node.dirs[0]) in node.bbview(command).stderr


def test_a_reader_waits_for_agents_whose_write_has_outlasted_its_lease(node):
    close_while_agents_stand_still(node, "detached").release("closed").finish()
    times = node.file.stat()
    os.utime(node.file, ns=(times.st_atime_ns, times.st_mtime_ns + 10**9))
    elsewhere = ["--dir", node.home / "elsewhere"]
    node.bbview("wait", *elsewhere, "--timeout", "0.5", node.file, code=3)
    os.utime(node.file, ns=(times.st_atime_ns, times.st_mtime_ns))
    send(node.agents(), signal.SIGCONT)
    node.bbview("wait", *elsewhere, node.file)
    assert node.file.read_bytes() == with_gaps(2)
