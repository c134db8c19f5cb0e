import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.harness import Build, Site


def pytest_addoption(parser):
    parser.addoption("--build", required=True, help="the CMake build directory")
    parser.addoption("--effort", type=int, default=1, help="multiplies the random tests")
    parser.addoption("--seed", type=int, default=0, help="where the random tests start")


def pytest_generate_tests(metafunc):
    """A test that takes `spread` runs with each number of nodes."""
    if "spread" in metafunc.fixturenames:
        counts = [1, 2, 3, 4] + [7] * (metafunc.config.getoption("--effort") > 1)
        metafunc.parametrize("spread", counts, ids="nodes{}".format)


@pytest.fixture(scope="session")
def build(request):
    return Build(request.config.getoption("--build"))


@pytest.fixture
def effort(request):
    return request.config.getoption("--effort")


@pytest.fixture
def seed(request):
    return request.config.getoption("--seed")


@pytest.fixture
def new_site(build):
    sites = []

    def make(nodes, ranks=None):
        home = Path(tempfile.mkdtemp(prefix="bbview-test.")).resolve()
        sites.append(Site(build, home, nodes, ranks))
        if "HOSTS" in os.environ and sites[-1].nodes == 2:
            sites[-1].move_to_hosts(os.environ["HOSTS"].split())
        return sites[-1]

    yield make
    for site in sites:
        if site.home.exists():
            site.close()


@pytest.fixture(params=[1, 2], ids=["one-node", "two-nodes"])
def site(request, new_site):
    return new_site(request.param)


@pytest.fixture
def node(new_site):
    return new_site(1, ranks=2)


@pytest.fixture
def small_disk():
    """Mounts a small tmpfs on a directory; the result changes its size."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to mount a small file system")
    mounted = []

    def mount(directory, size):
        directory.mkdir(exist_ok=True)
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={size}", "small", directory], check=True
        )
        mounted.append(directory)
        return lambda size: subprocess.run(
            ["mount", "-o", f"remount,size={size}", directory], check=True
        )

    yield mount
    for directory in mounted:
        subprocess.run(["umount", "--lazy", directory], check=True)
