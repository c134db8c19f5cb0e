"""What a site sets up: the settings file, and reports from many users."""

import json
import os
import pwd
import shutil
import socket
import time
from datetime import datetime

import pytest
from support.harness import COUNT, sequence

NOBODY = 65534
USER = pwd.getpwuid(os.geteuid()).pw_name
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


def test_a_moved_tree_finds_its_settings_file(node, build):
    prefix = node.home / "prefix"
    for part in ["bin", "lib"]:
        shutil.copytree(build.root / part, prefix / part, symlinks=True)
    (prefix / "etc").mkdir()
    (prefix / "etc/bbview.conf").write_text(f"mode = burst\nreport = {node.home}/%u.%j\n")
    env = {"BBVIEW_REPORT": "", "LSB_JOBID": "42"}
    bench = [prefix / "bin/bbview-bench", "blocks", node.file, "scale=0.05"]
    node.run(*bench, preload=prefix / "lib/libbbview.so", env=env)
    node.run(*bench, preload=prefix / "lib/libbbview.so", env=env, mode="safe")
    lines = (node.home / f"{USER}.42").read_text().splitlines()
    assert [json.loads(line)["mode"] for line in lines] == ["burst", "safe"]
    shown = node.bbview("report", command=prefix / "bin/bbview", env=env).stdout
    assert shown.startswith("bbview-bench (1 file, 1 user, 1 job)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"\nmaxage = 5", ":2: ignoring the unknown setting maxage; did you mean MAX_AGE?"),
        (b"mode = fast", ':1: ignoring mode = "fast": expected safe, burst'),
        (b"dir = ~/stage", "expected an absolute path"),
        (b"dir = $SCRATCH", "expected an absolute path"),
        (b"dir = /local/%h", "no placeholders but %u and %j"),
        ("mode = off".encode("utf-16"), "save it as UTF-8"),
        (b"#" * 70000, "larger than 64 KiB"),
        (None, "No such file"),
    ],
    ids=range(8),
)
def test_a_mistake_in_the_settings_file_is_named(node, text, message):
    if text:
        (node.home / "conf").write_bytes(text)
    result = node.bbview("report", "/dev/null", env={"BBVIEW_CONFIG": "conf"})
    assert message in result.stderr and len(result.stderr.splitlines()) == 1


def test_lines_go_into_a_directory_and_say_whose_they_are(node):
    reports = node.home / "reports"
    reports.mkdir()
    node.case("write_once", report=reports, env={"PBS_JOBID": "7.server"})
    node.case("write_once", report=reports)
    own = reports / f"{USER}.{socket.gethostname()}.jsonl"
    first, second = map(json.loads, own.read_text().splitlines())
    assert (first["user"], first["job"], first["program"]) == (USER, "7.server", "cases")
    assert second["job"] is None and second["bytes_staged"] == 8 * COUNT
    written = datetime.strptime(first["time"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    assert abs(written - time.time()) < 600


@pytest.mark.parametrize("plant", ["link", "pipe", pytest.param("foreign", marks=as_root)])
def test_another_users_file_in_the_directory_gets_no_line(node, plant):
    own = node.home / f"{USER}.{socket.gethostname()}.jsonl"
    other = node.home / "other"
    other.touch()
    if plant == "link":
        own.symlink_to(other)
    elif plant == "pipe":
        os.mkfifo(own)
    else:
        other = other.rename(own)
        os.chown(own, NOBODY, NOBODY)
    assert "cannot write BBVIEW_REPORT" in node.case("write_once", report=node.home).err
    assert other.read_bytes() == b"" and node.file.read_bytes() == sequence(2 * COUNT)
    node.bbview("report", node.home, code=int(plant == "link"))


def test_report_sums_many_jobs_by_program(node):
    def line(program, job, path, **counts):
        names = {"program": program, "job": job, "path": path, "mode": "safe"}
        return json.dumps(names | counts) + "\n"

    wrf = {"bytes_staged": 1 << 20, "requests_saved": 100}
    (node.home / "a.jsonl").write_text(
        line("small", "1", "/s", user="a", bytes_passed=5, reasons={"gaps": 2})
        + line("wrf", "2", "/x", user="a", **wrf)
        + line("wrf", "2", "/y", user="a", **wrf)
    )
    (node.home / "b.jsonl").write_text(
        line("wrf", "3", "/x", user="b", **wrf)
        + line("bbview", "3", "/x", user="b", mode="recovery", bytes_recovered=2048)
    )
    first, second, third = node.bbview("report", ".").stdout.split("\n\n")
    assert first.startswith("wrf (2 files, 2 users, 2 jobs)")
    assert "3.0 MiB" in first and "300 requests" in first
    assert second.startswith("small (1 file, 1 user, 1 job)") and "gaps: 2" in second
    assert third.startswith("(recovery)") and "recovered    2.0 KiB" in third
    files = node.bbview("report", "--files", "--program", "wrf", "--job", "2", ".").stdout
    assert [table.split()[0] for table in files.split("\n\n")] == ["/x", "/y"]
    assert "1.0 MiB" in node.bbview("report", "--user", "b", ".").stdout
    bad = node.bbview("report", "-", input=line("wrf", "2", "/x", ranks="2"), code=1)
    assert "bad value for ranks" in bad.stderr
