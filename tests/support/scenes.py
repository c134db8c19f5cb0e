"""Settings in which the tests of ordering, of the host process, of errors and of recovery run."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from support.harness import eventually, send

# What the programs of mpi/cases/pieces.h write.
WORDS = 64

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for namespaces and mounts")

# Without its capabilities, root is bound by a file's mode as any owner is.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def start(site, name, variant="", under=(), env=None, **settings):
    """Starts a case with the default settings, each rank under the command `under`."""
    site.timeout = min(site.timeout, 40)
    command = [*under, site.build.program("cases"), name, site.file]
    env = {"VARIANT": variant} | (env or {})
    return site.start(*command, env=env, **({"preload": None, "stage": "auto"} | settings))


def run(site, name, variant="", **options):
    return start(site, name, variant, **options).finish()


def mocked(site, **plan):
    """Options for `start` that put support/mock.c between the library and the system."""
    env = {f"MOCK_{name.upper()}": str(value) for name, value in plan.items()}
    env["MOCK_BUILD"] = str(site.build.root)
    return {"preload": str(site.build.program("libmock.so")), "env": env}


def stop_agents(site):
    eventually(lambda: len(site.agents()) == site.nodes, "each node has one agent")
    send(site.agents(), signal.SIGSTOP)


def markers(path):
    return [name for name in os.listxattr(path) if "bbview" in name]


@contextmanager
def mounted(image, directory, *options):
    """A new file system of the ext family, on a loop device."""
    with image.open("wb") as file:
        file.truncate(64 << 20)
    make = ["mkfs.ext4", "-q", "-b", "4096", "-N", "64", "-O", "^has_journal", *options, image]
    subprocess.run(make, check=True, capture_output=True)
    directory.mkdir()
    subprocess.run(["mount", "-o", "loop,errors=continue", image, directory], check=True)
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)
