"""The installed product, used from outside the source tree and by a user who is not root."""

import array
import os
import shutil
import subprocess

import pytest
from support.harness import SOURCE

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def run(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(site):
    """Installs in one place and moves the tree to another."""
    run("cmake", "--install", site.build.root, "--prefix", site.home / "first")
    return (site.home / "first").rename(site.home / "moved tree")


def hand_over(site):
    """Returns the words that run a command as an ordinary user."""
    if os.geteuid() != 0:
        return []
    run("chown", "-R", NOBODY, site.home)
    site.env["HOME"] = str(site.home)
    return AS_NOBODY


@pytest.mark.parametrize("generator", ["TGZ", "DEB"])
def test_the_main_job_runs_from_a_package(node, build, generator):
    if generator == "DEB" and not build.from_debian:
        pytest.skip("a .deb needs Debian's MPI")
    run("cpack", "-G", generator, "-B", node.home / "packages", cwd=build.root)
    (package,) = (node.home / "packages").glob("bbview-*")
    run(
        *(["tar", "xf", package] if generator == "TGZ" else ["dpkg", "-x", package, "."]),
        cwd=node.home,
    )
    (command,) = node.home.glob("*/bin/bbview")
    bench = shutil.copy(build.root / "bin/bbview-bench", node.home)
    line = [*hand_over(node), build.launcher, "-n", 2, command, "run", bench, "blocks", node.file]
    node.bbview(*line[1:], "scale=0.05", command=line[0])
    assert node.total("bytes_staged") == node.file.stat().st_size


def test_cmake_and_pkg_config_find_a_moved_tree(node, build):
    prefix = install(node)
    assert "libbbview.so.0\n" in run("objdump", "-p", prefix / "lib/libbbview.so")
    consumer = node.home / "consumer"
    run(
        "cmake",
        "-S",
        SOURCE / "tests/system/consumer",
        "-B",
        consumer,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", consumer)
    assert run(consumer / "from_cxx") == run(prefix / "bin/bbview", "--version")
    assert node.run(consumer / "from_c", preload=None, mode="burst").out.count("8000 bytes") == 3
    (checkpoint,) = node.home.glob("*.ckpt")
    assert checkpoint.read_bytes() == array.array("d", [2] * 1000 + [4] * 1000).tobytes()
    node.run(prefix / "bin/bbview", "run", build.program("records_F08"), node.file, 1, preload=None)
    assert node.reports()[-1]["bytes_staged"] == node.file.stat().st_size

    prefix = prefix.rename(node.home / "plain")
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "bbview", env=env).split()
    run(build.mpicc, SOURCE / "docs/checkpoint.c", *flags, "-o", node.home / "example")
    for page in ["bbview", "libbbview"]:
        assert "burst" in run("man", "-M", prefix / "share/man", page)


def test_run_picks_the_build_that_matches(node, build):
    if not build.from_debian:
        pytest.skip("compares Debian's two MPIs")
    prefix = install(node).rename(node.home / "both")
    (own,) = (prefix / "lib/bbview").iterdir()
    other = own.with_name("libmpi.so.40" if build.kind == "mpich" else "libmpich.so.12")
    shutil.copytree(own, other)
    for program in [
        [build.program("records_F08")],
        ["sh", "-c", 'exec "$0" "$@"', build.program("records_F08")],
    ]:
        shutil.copy(shutil.which("true"), other / "libbbview.so")
        node.run(prefix / "bin/bbview", "run", *program, node.file, 1, preload=None)
    assert [report["bytes_staged"] for report in node.reports()] == [1488, 1488]
