"""The program's hints, descriptors, signal handlers and children work as they do natively."""

import pytest
from support.crash import ENVIRONMENT
from support.harness import sequence
from support.scenes import WORDS, run


@pytest.mark.parametrize("nodes, variant", [(1, "close"), (2, "sync first")])
def test_replay_writes_to_the_destination_under_any_hint(new_site, nodes, variant):
    run(new_site(nodes, ranks=2), "replay_under_hints", variant)


@pytest.mark.parametrize(
    "component", ["io=^ompio", "fcoll=individual", "fcoll=dynamic", "fcoll=dynamic_gen2"]
)
def test_replay_writes_to_the_destination_under_any_component(node, component):
    if node.build.kind != "openmpi":
        pytest.skip("components are Open MPI's")
    framework, choice = component.split("=")
    run(node, "replay_under_hints", "first", env={f"OMPI_MCA_{framework}": choice})


def test_a_file_under_a_group_lock_passes_through(node):
    run(node, "write_under_a_group_lock")
    assert node.total("bytes_staged") == 0
    assert node.file.read_bytes() == sequence(2 * WORDS)


@pytest.mark.parametrize(
    "nodes, mode, variant",
    [
        (1, "safe", "close"),
        (2, "burst", "close"),
        (1, "safe", "close_range"),
        (1, "safe", "dup2"),
        (2, "safe", "while_open close"),
        (1, "safe", "while_open close_range"),
        (1, "burst", "while_open dup2"),
    ],
)
def test_the_program_may_close_and_reuse_any_descriptor(new_site, nodes, mode, variant):
    site = new_site(nodes, ranks=2)
    run(site, "descriptors_are_the_programs", variant, mode=mode)
    assert site.file.read_bytes() == sequence(6 * WORDS)
    assert (site.home / "out.dat.1").read_bytes() == sequence(2 * WORDS, 1)


@pytest.mark.parametrize(
    "nodes, mode, variant",
    [
        (1, "burst", "other"),
        (1, "safe", "itself"),
        (2, "safe", "itself"),
        (2, "burst", "itself closed"),
    ],
)
def test_a_handler_may_open_and_stat_inside_malloc(new_site, nodes, mode, variant):
    # Without the threads' caches, the smallest allocation needs the lock too.
    env = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    site = new_site(nodes, ranks=2)
    run(site, "handler_interrupts_malloc", variant, mode=mode, env=env)
    assert (site.home / "out.dat.1").read_bytes() == sequence(2 * WORDS)


@pytest.mark.parametrize(
    "nodes, ranks, mode, stage, variant",
    [
        (1, 1, "safe", "always", "alone"),
        (1, 1, "burst", "auto", "alone sysv"),
        (1, 2, "burst", "always", "together"),
        (2, 2, "safe", "always", "alone"),
        (3, 3, "safe", "auto", "together sysv"),
        (3, 4, "burst", "always", "together"),
    ],
)
def test_a_handler_that_interrupts_the_library_is_ordered(
    new_site, nodes, ranks, mode, stage, variant
):
    site = new_site(nodes, ranks)
    options = {"mode": mode, "stage": stage, "env": ENVIRONMENT, "yields": True}
    run(site, "handler_interrupts_the_library", variant, **options)
    site.assert_clean()


@pytest.mark.parametrize("nodes, variant", [(1, "sync"), (2, "write")])
def test_a_handler_runs_while_its_rank_waits_for_the_others(new_site, nodes, variant):
    run(new_site(nodes, ranks=2), "handler_interrupts_a_wait", variant)


@pytest.mark.parametrize("mode", ["safe", "burst"])
def test_children_may_come_while_the_library_is_at_work(new_site, mode):
    site = new_site(1, ranks=1)
    run(site, "fork_beside_threads", mode=mode, stage="always")
    site.assert_clean()
