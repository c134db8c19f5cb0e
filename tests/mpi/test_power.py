"""A power cut, which drops whatever has not reached a device, loses nothing that was synced."""

import os
import random
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from support.crash import Crash, fault, has_staged, witnessed
from support.harness import eventually, kill, send, stopped

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for loop devices")


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Disk:
    """ext4 on a loop device. The image has only what the file system has sent to the device."""

    def __init__(self, directory):
        self.directory, self.image = directory, directory.with_suffix(".image")
        directory.mkdir()
        run("mkfs.ext4", "-q", "-b", "4096", "-I", "256", self.image, "32M")
        self.device = run("losetup", "--find", "--show", self.image)
        self.mount()

    def mount(self):
        run("mount", "-o", "commit=300", self.device, self.directory)

    def commit_journal(self):
        """Anyone's fsync does this. Names, sizes and holes get to the device, but not data."""
        with (self.directory / "other").open("w") as other:
            os.fsync(other.fileno())

    def cut(self):
        self.left = self.image.read_bytes()

    def restart(self):
        run("umount", self.directory)
        with Path(self.device).open("r+b") as device:
            device.write(self.left)
            os.fsync(device.fileno())
        self.mount()

    def remove(self):
        subprocess.run(["umount", "--lazy", "--quiet", self.directory], check=False)
        run("losetup", "--detach", self.device)


@pytest.fixture
def on_disks(new_site):
    disks = []

    def make(nodes):
        site = new_site(nodes, ranks=2)
        for name in ("staging", "destination"):
            disks.append(Disk(site.home / name))
        site.dirs = [site.home / "staging" / directory.name for directory in site.dirs]
        site.file = site.home / "destination/out.dat"
        return site, disks[-2:]

    yield make
    for disk in disks:
        disk.remove()


def reboot(site):
    """From here on the nodes' commands see another boot."""
    (site.home / "boot").write_text(f"{uuid.uuid4()}\n")
    script = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
    site.entries = [["unshare", "--mount", "sh", "-c", script, site.home / "boot"]] * site.nodes


def cut_power(site, disks, mode, stage, extras, seed, commit):
    print("seed", seed, mode, stage, extras, "commit" if commit else "")
    crash = Crash(site, seed, len(extras), "fine", "hold", f"then={extras}")
    job = crash.start(mode=mode, stage=stage)
    everything = crash.await_ranks(lambda row: row.finished == 1, "the last write") + site.agents()
    assert has_staged(site)
    send(everything, signal.SIGSTOP)
    eventually(lambda: all(map(stopped, everything)), "all have stopped")
    staging, destination = disks
    if commit:
        staging.commit_journal()
    # A burst sync does not wait for the destination, whose server keeps the file's name anyway.
    if commit or mode == "burst":
        destination.commit_journal()
    for disk in disks:
        disk.cut()
    kill(everything)
    job.finish(check=False)
    for disk in disks:
        disk.restart()
    reboot(site)

    if mode == "safe":
        crash.check("check-synced")
    site.on_each_node("drain")
    crash.check("check-synced")


# After each write: s syncs, l has the data land, o opens the file again, and . does nothing.
@pytest.mark.parametrize(
    "mode, extras, nodes, commit",
    [
        ("safe", "..s.", 1, False),
        ("safe", ".l.s.", 2, True),
        ("burst", "..s", 1, False),
        ("burst", ".s.s.", 2, True),
        ("burst", "..sl.", 1, True),
        ("burst", ".l.s", 1, True),
    ],
)
def test_power_cut(on_disks, mode, extras, nodes, commit):
    cut_power(*on_disks(nodes), mode, "always", extras, 2, commit)


def test_power_cut_after_a_random_program(on_disks, effort, seed):
    for turn in range(seed, seed + effort):
        chance = random.Random(turn)
        extras = "".join(chance.choices("...sslrop", k=chance.randint(1, 10))) + "s."
        site, disks = on_disks(chance.randint(1, 2))
        mode = chance.choice(["safe", "burst"])
        cut_power(site, disks, mode, "always", extras, turn, chance.random() < 0.5)


def test_a_burst_sync_covers_the_names_of_the_logs(new_site):
    """ext4 syncs a new file's name along with it, so no power cut there can show this."""
    site = new_site(1, ranks=1)
    crash = Crash(site, 2, 1, "then=s", "hold", faulty=True)
    crash.start(fault(site, "0:fsync", 1, "notes"), mode="burst")
    crash.await_ranks(lambda row: row.finished == 1, "the sync")
    assert ["fsync", str(site.staged_files("*.log")[0].parent)] in witnessed(site)
