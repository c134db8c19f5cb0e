"""The programs of views.c, which check their own results."""

import pytest

CASES = """staged read of_a_file_that_moves got_and_set_again and_bad_arguments
    and_the_shared_pointer beside_another_handle that_repeats_a_run"""


@pytest.mark.parametrize("name", CASES.split())
def test_large_view(site, name):
    assert "libbbview" not in site.case(f"large_view_{name}").err
    site.assert_clean()


@pytest.mark.parametrize("name", ["read", "and_the_shared_pointer"])
def test_large_view_on_one_rank(new_site, name):
    new_site(1, ranks=1).case(f"large_view_{name}")


def test_mpi_is_spared_a_view_that_repeats_a_run(node, build):
    preload = f"{build.library}:{build.program('libtool.so')}"
    job = node.case("large_view_that_repeats_a_run", preload=preload)
    assert job.out.count("tool saw 0 large views") == node.ranks
