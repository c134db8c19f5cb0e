"""Two nodes with an NFS client each. These run under scripts/test-nfs."""

import array
import os
from itertools import islice
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.skipif("SERVED" not in os.environ, reason="needs scripts/test-nfs"),
    pytest.mark.parametrize("version", ["3", "4.2"]),
]


def on_clients(site, mounts):
    """Returns a name for the file, which leads each node through its own client."""
    site.timeout = 200
    site.entries = [["env", "-C", f"{os.environ['NFS']}/{mounts}/{n}"] for n in (1, 2)]
    return site.home.name


def test_blocks_that_meet_inside_a_page(new_site, build, version):
    """The client widens a write to whole pages, unless the writer holds a byte-range lock."""
    words, rounds = 100003, 4
    site = new_site(2, ranks=2)
    name = on_clients(site, version)
    site.run(build.program("blocks"), name, words, rounds, 2, stage="auto")
    found = array.array("i", Path(os.environ["SERVED"], name).read_bytes())
    wrong = sum(word != place for place, word in enumerate(found, 1))
    assert (wrong, len(found)) == (0, 2 * words * rounds)
    assert site.total("bytes_staged") > 0


@pytest.mark.parametrize("options", [[], ["descriptors", "locks"]], ids=["mpi", "descriptors"])
def test_random_program(new_site, build, version, options, effort, seed):
    """ROMIO itself gets a few programs wrong on NFS, so each is first run natively."""

    def start(turn, **settings):
        print("seed", turn, settings)
        site = new_site(2, ranks=2)
        name = on_clients(site, f"{version}-coherent")
        command = [build.program("model"), name, turn, 250, "as-native", *options]
        return site.start(*command, yields=True, buffer_size=1000, **settings)

    turns = range(seed, seed + 5 * effort)
    right = (turn for turn in turns if start(turn, preload=None).finish(check=False).code == 0)
    chosen = list(islice(right, effort))
    assert len(chosen) == effort
    for turn in chosen:
        for stage in ("auto", "always"):
            assert start(turn, stage=stage).finish().site.total("bytes_staged") > 0
