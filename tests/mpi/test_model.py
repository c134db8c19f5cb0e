"""Random programs over all of MPI-IO, against a model of the file."""

import pytest

STEPS = 500

SETTINGS = {
    "safe": {},
    "burst": {"mode": "burst"},
    "cramped": {"capacity": "48K", "max_age": "3ms", "direct_io": "on"},
    "auto": {"stage": "auto"},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_random_program(site, build, name, effort, seed):
    # Open MPI 4's own aggregators return wrong bytes from some strided reads.
    env = {"OMPI_MCA_fcoll": "individual"}
    all_staged = site.nodes == 1 and name in ("safe", "burst")
    expectation = "all-staged" if all_staged else "as-native" if name == "auto" else "may-pass"
    for turn in range(effort):
        site.file.unlink(missing_ok=True)
        program_seed = 1000 * (seed + turn) + 10 * list(SETTINGS).index(name) + site.nodes
        print("seed", program_seed)
        arguments = [site.file, program_seed, STEPS, expectation]
        job = site.run(
            build.program("model"), *arguments, env=env, buffer_size=1000, **SETTINGS[name]
        )
        assert "libbbview" not in job.err
        site.assert_clean()
    assert site.total("bytes_staged") > 0
    assert not all_staged or site.total("bytes_staged") > site.total("bytes_passed")
