"""bbview status: one user's staging area, all users', and files seen from any node."""

import json
import os
import socket

import pytest
from support.harness import with_gaps

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


def status(site, *arguments, **options):
    return json.loads(site.bbview("status", "--json", *arguments, **options).stdout)


def test_no_staging_area_is_not_an_empty_one(node):
    assert "no staging area" in node.bbview("status").stderr and not status(node)["exists"]
    assert "no staging area" in node.bbview("status", "--all").stderr
    node.case("write_once")
    assert node.bbview("status").stdout.startswith("Nothing is staged in")
    assert status(node)["exists"]


def test_orphans_fail_and_keep_their_names(node):
    node.file = node.home / "a \udcff \\u0000 é"
    job = node.start_case("hold").reach("staged")
    assert [row["state"] for row in status(node)["files"]] == ["open"]
    job.release("staged").finish()
    node.file.unlink()
    node.crash()
    (row,) = status(node, code=1)["files"]
    assert (row["path"], row["state"]) == (str(node.file), "orphaned")
    assert str(node.file) in node.bbview("status", code=1).stdout
    node.bbview("drain")
    assert node.file.read_bytes() == with_gaps(node.ranks) and status(node)["files"] == []


@as_root
def test_root_lists_every_users_area_as_its_owner(node):
    node.home.chmod(0o755)
    node.crash()
    (area,) = node.dirs[0].iterdir()
    for path in [area, *area.iterdir()]:
        os.chown(path, NOBODY, NOBODY)
    (node.home / "nobody.7").mkdir()
    area = area.rename(node.home / f"nobody.7/bbview-{NOBODY}")
    (node.home / "root.8/bbview-0").mkdir(0o700, parents=True)
    (node.home / "root.8/bbview-1").symlink_to(area)
    (node.home / "conf").write_text(f"dir = {node.home}/%u.%j")
    env = {"BBVIEW_CONFIG": "conf", "BBVIEW_DIR": ""}

    theirs, ours = status(node, "--all", env=env, code=1)["areas"]
    assert (theirs["user"], theirs["dir"], theirs["error"]) == ("nobody", str(area), None)
    assert [(row["path"], row["state"]) for row in theirs["files"]] == [
        (str(node.file), "orphaned")
    ]
    assert (ours["user"], ours["files"]) == ("root", [])
    assert f"nobody, in {area}:\nSTATE" in node.bbview("status", "--all", env=env, code=1).stdout
    assert {path.stat().st_uid for path in area.iterdir()} == {NOBODY}

    # Root could read this, and its owner cannot.
    next(area.glob("*.ledger")).chmod(0)
    (theirs,) = status(node, "--all", "--dir", area.parent, code=1)["areas"]
    assert theirs["files"][0]["state"] == "unreadable"


def test_any_node_sees_which_files_are_whole(site):
    (site.home / "run/deep").mkdir(parents=True)
    (site.home / "run/input").write_text("whole")
    os.mkfifo(site.home / "run/pipe")
    site.file = site.home / "run/deep/out \udcff"
    site.crash()
    elsewhere = ["--dir", site.home / "run"]

    broken, whole = status(site, *elsewhere, "run", code=1)["files"]
    assert (whole["path"], whole["whole"], whole["holders"]) == ("run/input", True, [])
    assert (broken["path"], broken["whole"]) == ("run/deep/out \udcff", False)
    assert {holder["host"] for holder in broken["holders"]} == {socket.gethostname()}
    assert sum(holder["nodes"] for holder in broken["holders"]) == site.nodes
    text = site.bbview("status", *elsewhere, site.file, code=1).stdout
    assert text.startswith(f"incomplete {site.file}\n") and f"on {socket.gethostname()}" in text
    assert "No such file" in site.bbview("status", "run/input", "missing", code=1).stdout

    site.on_each_node("drain")
    assert site.bbview("status", *elsewhere, "run").stdout == "2 of 2 files are whole.\n"
    assert site.file.read_bytes() == with_gaps(site.ranks)
