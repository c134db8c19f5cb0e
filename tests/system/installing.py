"""What the tests of the installed product share."""

import os
import subprocess
from pathlib import Path

import pytest

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def run(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, timeout=200, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def hand_over(site):
    """Returns the words that run a command as an ordinary user."""
    if os.geteuid() != 0:
        return []
    run("chown", "-R", NOBODY, site.home)
    site.env["HOME"] = str(site.home)
    return AS_NOBODY


def library_path(build, directory):
    """For a program that was linked by hand: not every mpicc records where its MPI is."""
    return {"LD_LIBRARY_PATH": f"{directory}:{Path(build.mpicc).parents[1]}/lib"}


def other_builds(build):
    """The builds for other MPIs, which scripts/test names in BBV_TEST_BUILDS."""
    if "BBV_TEST_BUILDS" not in os.environ or not build.from_debian:
        pytest.skip("needs a build for Debian's MPI, and the others in BBV_TEST_BUILDS")
    roots = os.environ["BBV_TEST_BUILDS"].split(":")
    return [root for root in roots if not build.root.samefile(root)]
