"""The programs of traps.c and calls.c, which check their own results."""

import pytest
from support.harness import COUNT, sequence

CASES = """empty_view offset_past_2_gib seek_to_staged_end short_read sizes external32 never_closed
    read_in_the_gap_before_staged_data sieve_in_the_gap_before_staged_data
    bad_arguments amodes absolute_addresses_and_handles hints
    direct_io_follows_the_layout posix_calls threads closed_inside_finalize sequential
    shared_pointer_beside_another_handle"""


@pytest.mark.parametrize("name", CASES.split())
def test_case(site, name):
    job = site.case(name)
    assert job.out == "" and "libbbview" not in job.err
    site.assert_clean()


@pytest.mark.parametrize("name", ["amodes", "never_closed", "closed_inside_finalize", "threads"])
def test_case_in_burst_mode(site, name):
    site.case(name, mode="burst")
    site.assert_clean()


def test_one_call_of_more_than_2_gib(node):
    node.case("more_than_one_write_takes")


@pytest.mark.parametrize("name", ["many_files", "many_files_under_a_hard_limit"])
@pytest.mark.parametrize("nodes", [1, 2])
def test_many_open_files(new_site, name, nodes):
    site = new_site(nodes, ranks=2)
    site.case(name)
    site.assert_clean()


@pytest.mark.parametrize("mode", ["safe", "burst"])
def test_sessions(site, mode):
    if "no sessions" in site.case("sessions", mode=mode).out:
        pytest.skip("this MPI has no sessions")
    site.assert_clean()


@pytest.mark.parametrize("mode", ["safe", "burst"])
def test_independent_writes_are_staged_across_nodes_under_the_mpi_rule(new_site, mode):
    new_site(2).case("sync_barrier_sync", consistency="mpi", mode=mode)


def test_a_recall_is_answered_while_the_holder_sleeps(new_site):
    new_site(2).case("recall_while_asleep", max_age=1000)


def test_device_memory_passes_through(new_site):
    site = new_site(1, ranks=1)
    site.case("unreadable_buffer")
    assert site.reports()[0]["reasons"] == {"device_memory": 1}


@pytest.mark.parametrize("name", ["ufs:out.dat", "run:1.dat"])
def test_a_prefix_means_what_it_means_to_the_mpi(site, name):
    def written(**settings):
        site.case("any_name", name, **settings)
        files = {path.name: path.read_bytes() for path in site.home.glob("*.dat")}
        for file in files:
            (site.home / file).unlink()
        return files

    native = written(mode="off")
    assert written() == native
    assert not native or site.reports()[-1]["bytes_staged"] == 4 * site.ranks


def test_the_report_line(site):
    site.file = site.home / 'a "file"\n\\ \udcff é.dat'
    site.case("write_once")
    (report,) = site.reports()
    size = 4 * COUNT * site.ranks
    expected = {"path": str(site.file), "mode": "safe", "ranks": 3, "nodes": site.nodes}
    expected |= {"bytes_staged": size, "bytes_direct": 0, "bytes_passed": 0, "reasons": {}}
    assert expected.items() <= report.items()
    assert report["flushes"] + report["write_backs"] > 0
    assert site.file.read_bytes() == sequence(COUNT * site.ranks)


@pytest.mark.parametrize(
    "settings, reason",
    [
        ({"mode": "off"}, "off"),
        ({"exclude": "*.h5:*.dat"}, "excluded"),
        ({"include": "/elsewhere/*"}, "excluded"),
        ({"dir": "/dev/null/staging"}, "staging_directory"),
        ({"capacity": "0"}, "capacity"),
    ],
)
def test_a_file_that_is_not_selected_passes_through(node, settings, reason):
    job = node.case("write_once", **settings)
    (report,) = node.reports()
    assert report["reasons"] == {reason: 2} and report["bytes_passed"] == 8 * COUNT
    assert job.err.count("BBVIEW_DIR") == job.err.count("\n") == ("dir" in settings)
    assert node.file.read_bytes() == sequence(2 * COUNT)


def test_one_unusable_node_makes_all_ranks_pass_through(new_site):
    site = new_site(2)
    site.dirs[1].rmdir()
    site.dirs[1].touch()
    assert site.case("write_once").err.count("BBVIEW_DIR") == 1
    assert site.total("bytes_staged") == 0
    assert site.file.read_bytes() == sequence(3 * COUNT)


def test_bad_settings_get_one_warning_each(node):
    job = node.case("write_once", mode="fast", capacty="1G")
    assert job.err.count("\n") == 2
    assert 'BBVIEW_MODE="fast"' in job.err and "did you mean BBVIEW_CAPACITY?" in job.err
    assert node.reports()[0]["mode"] == "safe"


def test_info_level_tells_what_happened(node):
    assert "staged       2.2 MiB" in node.case("write_once", log="info").err
    assert "no MPI-IO call" in node.case("nothing", log="info").err
