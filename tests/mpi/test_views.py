"""The programs of views.c, which check their own results."""

import pytest

CASES = """staged read of_a_file_that_moves got_and_set_again and_bad_arguments
    and_the_shared_pointer beside_another_handle"""


@pytest.mark.parametrize("name", CASES.split())
def test_large_view(site, name):
    assert "libbbview" not in site.case(f"large_view_{name}").err
    site.assert_clean()


@pytest.mark.parametrize("name", ["read", "and_the_shared_pointer"])
def test_large_view_on_one_rank(new_site, name):
    new_site(1, ranks=1).case(f"large_view_{name}")


@pytest.mark.parametrize("name, views, opens", [("staged", 0, 1), ("read", 2, 2)])
def test_mpi_gets_a_large_view_only_for_a_call_that_passes_through(node, build, name, views, opens):
    preload = f"{build.library}:{build.program('libtool.so')}"
    job = node.case(f"large_view_{name}", preload=preload)
    assert job.out.count(f"tool saw {opens} opens") == node.ranks
    assert job.out.count(f"tool saw {views} large views") == node.ranks
