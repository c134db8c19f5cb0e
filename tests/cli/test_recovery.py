"""What a dead job leaves, and what the next job and `bbview` make of it."""

import json
import os
import pty
import shutil
import struct
import subprocess
import tarfile

import pytest
from support.harness import COUNT, SOURCE, eventually, kill, sequence, with_gaps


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
    (row,) = json.loads(site.bbview("status", "--json").stdout)["files"]
    assert (row["path"], row["state"], row["error"]) == (str(site.file), "orphaned", None)
    assert row["bytes"] == 400 * (site.ranks - site.nodes + 1) and 0 <= row["age_seconds"] < 60
    assert "$(with) \\x0a much" in site.bbview("status").stdout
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


def test_a_torn_last_record_is_dropped(node):
    node.crash()
    for log in node.staged_files("*.log"):
        data = log.read_bytes()
        log.write_bytes(data[:464] + data[:200])
    node.bbview("drain")
    assert node.file.read_bytes() == with_gaps(2)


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
    (row,) = json.loads(node.bbview("status", "--json").stdout)["files"]
    node.bbview("drain", "--to", node.file, row["path"])
    assert node.file.read_bytes() == (node.home / "fixture/expected").read_bytes()
