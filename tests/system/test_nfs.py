"""Two nodes with an NFS client each. These run under scripts/test-nfs."""

import array
import os
from itertools import islice
from pathlib import Path

import pytest
from support.harness import sequence
from support.scenes import WORDS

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


def test_a_file_of_one_rank_is_staged_until_another_opens_it(new_site, build, version):
    site = new_site(2, ranks=2)
    name = on_clients(site, f"{version}-coherent")
    for _ in range(2):
        site.case("writers_come_back", name)
    site.case("outsider_was_there_first", name)
    assert Path(os.environ["SERVED"], name).read_bytes() == sequence(WORDS, 3000)


def test_a_handler_lands_although_mpi_takes_locks(new_site, version):
    site = new_site(1, ranks=1)
    site.case("handler_interrupts_the_library", on_clients(site, version), stage="auto")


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
