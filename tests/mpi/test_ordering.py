"""All that a job's ranks do to a file is ordered, by whichever way they reach it."""

import pytest
from support.harness import sequence
from support.scenes import WORDS, as_root, mounted, run


@pytest.mark.parametrize(
    "nodes, mode, stage, variant",
    [
        (1, "safe", "auto", "writes"),
        (1, "burst", "always", "reads"),
        (2, "burst", "auto", "writes"),
        (3, "safe", "always", "reads"),
    ],
)
def test_a_descriptor_is_ordered_with_the_handle(new_site, nodes, mode, stage, variant):
    site = new_site(nodes, ranks=max(nodes, 2))
    run(site, "descriptors_beside_a_handle", variant, mode=mode, stage=stage)
    site.assert_clean(*site.home.glob("out.dat.*"))


def test_staging_resumes_once_the_descriptor_is_closed(site):
    run(site, "staging_resumes_without_the_descriptor")
    site.assert_clean()


@pytest.mark.parametrize(
    "nodes, ranks, mode, variant",
    [
        (2, 2, "safe", "self at_once"),
        (2, 2, "burst", "self at_once reads"),
        (3, 3, "safe", "self in_turn reads"),
        (2, 3, "safe", "per_node in_turn"),
        (2, 3, "burst", "per_node at_once reads"),
    ],
)
def test_handles_that_share_no_communicator_take_turns(new_site, nodes, ranks, mode, variant):
    site = new_site(nodes, ranks)
    run(site, "groups_take_turns", variant, mode=mode)
    site.assert_clean()


@pytest.mark.parametrize(
    "mode, variant", [("safe", "handle"), ("safe", "posix"), ("burst", "posix"), ("burst", "stat")]
)
def test_a_latecomer_on_another_node_sees_what_is_staged(new_site, mode, variant):
    site = new_site(2, ranks=2)
    assert run(site, "latecomer", variant, mode=mode).err == ""
    site.assert_clean()


@pytest.mark.parametrize("mode", ["safe", "burst"])
def test_a_file_for_each_process_is_staged_run_after_run(new_site, mode):
    site = new_site(2, ranks=2)
    for _ in range(2):
        run(site, "file_per_process", mode=mode)
    site.assert_clean(*site.home.glob("out.dat.*"))


@pytest.mark.parametrize(
    "nodes, mode, variant",
    [
        ([1, 1], "safe", ""),
        ([1, 1], "burst", ""),
        ([2, 1, 1], "safe", "reads"),
        ([1, 2], "burst", ""),
    ],
)
def test_part_of_a_job_stages_its_file_again_and_again(new_site, nodes, mode, variant):
    site = new_site(nodes)
    for _ in range(2):
        run(site, "writers_come_back", variant, mode=mode, stage="always")
        assert site.file.read_bytes() == sequence(WORDS * (site.ranks - 1), 2)
    site.assert_clean()


@pytest.mark.parametrize(
    "nodes, mode, origin, variant",
    [
        ([1, 1], "safe", "other_program", "descriptor"),
        ([1, 1], "safe", "earlier_job", "descriptor"),
        ([2], "burst", "earlier_job", "descriptor"),
        ([1, 1], "burst", "earlier_job", "before_init"),
        ([1, 1], "safe", "earlier_job", "before_init mapped"),
        ([1, 1], "safe", "earlier_job", "handle"),
        ([1, 1], "safe", "this_job", "descriptor"),
        ([1, 1], "burst", "this_job", "mapped"),
        ([1, 1], "safe", "this_job", "while_open"),
        ([2], "safe", "this_job", "while_open"),
        ([1, 1, 1], "burst", "this_job", "descriptor"),
        ([1, 2], "safe", "this_job", "while_open"),
    ],
)
def test_a_rank_outside_the_handle_may_have_opened_the_file_first(
    new_site, nodes, mode, origin, variant
):
    site = new_site(nodes)
    if origin == "other_program":
        site.file.write_bytes(sequence(WORDS))
    if origin == "earlier_job":
        run(site, "writers_come_back", mode=mode, stage="always")
    run(site, "outsider_was_there_first", f"{origin} {variant}", mode=mode)
    assert site.file.read_bytes() == sequence(WORDS * (site.ranks - 1), 3000)
    site.assert_clean()


@as_root
def test_only_a_new_file_is_staged_where_times_are_whole_seconds(new_site):
    site = new_site([1, 1])
    with mounted(site.home / "image", site.home / "disk", "-I", "128") as disk:
        site.file = disk / "out.dat"
        run(site, "outsider_was_there_first", "this_job descriptor", stage="always")
        assert [report["bytes_staged"] for report in site.reports()] == [4 * WORDS, 0, 0]
        assert site.file.read_bytes() == sequence(WORDS, 3000)


@pytest.mark.parametrize("nodes", [[2], [1, 1], [1, 1, 1]], ids=str)
def test_a_rank_outside_the_handle_may_open_the_file_as_it_is_made(new_site, nodes):
    site = new_site(nodes)
    run(site, "outsider_opens_at_the_same_time", stage="always", yields=True)
    files = list(site.home.glob("out.dat.*"))
    (site.home / "plain").touch()
    assert {file.stat().st_mode for file in files} == {(site.home / "plain").stat().st_mode}
    site.assert_clean(*files)


@pytest.mark.parametrize("nodes", [1, 2])
def test_ranks_agree_although_one_comes_late(new_site, nodes):
    site = new_site(nodes, ranks=2)
    run(site, "one_rank_comes_late")
    site.assert_clean()
