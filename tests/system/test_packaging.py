"""The installed product, used from outside the source tree and by a user who is not root."""

import array
import os
import shutil

from support.harness import SOURCE, sequence
from system.installing import hand_over, library_path, other_builds, run


def install(site):
    """Installs in one place and moves the tree to another."""
    run("cmake", "--install", site.build.root, "--prefix", site.home / "first")
    return (site.home / "first").rename(site.home / "moved tree")


def assert_stages(site, command, launcher, program):
    site.file.unlink(missing_ok=True)
    line = [*hand_over(site), launcher, "-n", 2, command, "run", program, site.file, 20]
    site.bbview(*line[1:], command=line[0])
    assert site.file.read_bytes() == sequence(186 * 20 * 2)
    assert site.reports()[-1]["bytes_staged"] == site.file.stat().st_size
    (site.home / "report").unlink()


def test_the_main_job_runs_from_the_archive(node, build):
    run("cpack", "-G", "TGZ", "-B", node.home / "packages", cwd=build.root)
    (package,) = (node.home / "packages").glob("bbview-*")
    run("tar", "xf", package, cwd=node.home)
    (command,) = node.home.glob("*/bin/bbview")
    assert_stages(node, command, build.launcher, shutil.copy(build.program("records"), node.home))


def test_removing_one_back_ends_package_leaves_the_other_working(node, build):
    other = "mpich" if build.kind == "openmpi" else "openmpi"
    roots = [root for root in other_builds(build) if root.endswith(f"/{other}")]
    packages = node.home / "packages"
    # The main package is the one that was made with the other MPI.
    for root in [build.root, *roots]:
        run("cpack", "-G", "DEB", "-B", packages, cwd=root)
    files = {path.name.split("_")[0]: path for path in packages.glob("*.deb")}
    assert set(files) == {"bbview", "bbview-mpich", "bbview-openmpi"}
    assert "mpi" not in run("dpkg-deb", "--field", files["bbview"], "Depends")
    assert "bbview (=" in run("dpkg-deb", "--field", files[f"bbview-{other}"], "Depends")

    system = node.home / "system"
    (system / "var/lib/dpkg/updates").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={system}", "--log=/dev/null", "--force-depends,not-root,bad-path"]
    run(*dpkg, "--force-script-chrootless", "--no-triggers", "--unpack", *files.values())
    assert len(list(system.glob("usr/lib/bbview/backend-*"))) == 2
    run(*dpkg, "--force-script-chrootless", "--purge", f"bbview-{other}")
    assert len(list(system.glob("usr/lib/bbview/backend-*"))) == 1
    program = shutil.copy(build.program("records"), node.home)
    assert_stages(node, system / "usr/bin/bbview", build.launcher, program)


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
    node.run(prefix / "bin/bbview", "run", build.program("records"), node.file, 1, preload=None)
    assert node.reports()[-1]["bytes_staged"] == node.file.stat().st_size

    prefix = prefix.rename(node.home / "plain")
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "bbview", env=env).split()
    run(build.mpicc, SOURCE / "docs/checkpoint.c", *flags, "-o", node.home / "example")
    node.run(node.home / "example", preload=None, env=library_path(build, prefix / "lib"))
    assert node.reports()[-1]["bytes_staged"] == checkpoint.stat().st_size
    for page in ["bbview", "libbbview"]:
        assert "burst" in run("man", "-M", prefix / "share/man", page)
