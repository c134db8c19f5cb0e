"""bbview run, report and doctor, and the command line itself."""

import json
import re

import pytest
from support.harness import COUNT, SOURCE, sequence


def test_help_version_and_mistakes(node):
    assert re.fullmatch(r"bbview \d+\.\d+\.\d+\n", node.bbview("--version").stdout)
    manual = (SOURCE / "docs/man/man1/bbview.1").read_text().replace("\\-", "-")
    for command in ["run", "status", "wait", "drain", "report", "doctor"]:
        assert command in node.bbview("--help").stdout
        for option in re.findall(r"^  (--[a-z-]+)", node.bbview(command, "--help").stdout, re.M):
            assert option in manual
        assert "--frobnicate" in node.bbview(command, "--frobnicate", code=2).stderr
    node.bbview("frobnicate", code=2)
    node.bbview("wait", "--timeout", "soon", code=2)
    assert "safe, burst" in node.bbview("run", "--mode", "fast", "true", code=2).stderr
    node.bbview("run", "/no/such/program", code=127)
    node.bbview("wait", "--timeout", "0")


def test_run_sets_the_variables_and_keeps_other_preloads(node):
    arguments = ["run", "--max-age", "5", "--mode=burst", "printenv", "--", "BBVIEW_MAX_AGE"]
    result = node.bbview(*arguments, "BBVIEW_MODE", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    age, mode, preload = result.stdout.splitlines()
    assert (age, mode, preload) == ("5", "burst", f"libm.so.6:{node.build.library.resolve()}")


def test_run_stages_an_unchanged_program(site, build):
    bench = build.root / "bin/bbview-bench"
    site.run(build.command, "run", bench, "blocks", site.file, "scale=0.05", preload=None)
    assert site.total("bytes_staged") == site.file.stat().st_size


def test_report_sums_each_file_and_gives_advice(node):
    node.file = node.home / 'an "odd" \udcff \\udcff name é \U0001f400'
    node.case("write_once")
    node.case("write_once")
    node.case("write_once", "other.dat", capacity=0)
    first, second = node.bbview("report", "--files", "report").stdout.split("\n\n")
    assert first.startswith(str(node.file)) and "4.5 MiB" in first and "2 closes" in first
    assert "passed       2.2 MiB" in second and "raise BBVIEW_CAPACITY" in second
    assert node.file.read_bytes() == sequence(2 * COUNT)

    # Lines that another tool has rewritten, and one that is cut short.
    lines = [json.dumps(report | {"later": 1}, sort_keys=True) for report in node.reports()]
    text = "\ufeff" + "\r\n".join([*lines, "", lines[0][:50]])
    result = node.bbview("report", "--files", "-", input=text, code=1)
    assert result.stdout == f"{first}\n\n{second}" and "-:5:" in result.stderr


def test_doctor(node):
    text = node.bbview("doctor", node.home).stdout
    for line in ["library", "staging", "O_DIRECT", "destination", "agent +starts", "Advice:"]:
        assert re.search(f"^{line}", text, re.M), text
    assert "agent answers" in text
    node.assert_clean()
    assert "Set BBVIEW_DIR" in node.bbview("doctor", "--dir", "/dev/null/x", code=1).stdout


def test_doctor_under_a_launcher_tests_between_nodes(new_site, build):
    site = new_site(2, ranks=2)
    job = site.run(build.command, "doctor", site.home, preload=None)
    assert job.out.count("the next task's agent answers") == 2
    assert list(site.home.glob(".bbview*")) == []


@pytest.mark.parametrize("pattern", ["contiguous", "gaps", "synced", "read-back"])
def test_auto_passes_through_where_staging_cannot_win(node, build, pattern):
    node.run(build.root / "bin/bbview-bench", pattern, node.file, "scale=0.2", stage="auto")
    assert node.total("bytes_passed") > 10 * node.total("bytes_staged")


@pytest.mark.parametrize("pattern", ["cyclic", "mesh"])
def test_auto_stages_short_runs_that_fill_the_file(node, build, pattern):
    node.run(build.root / "bin/bbview-bench", pattern, node.file, "scale=0.2", stage="auto")
    assert node.total("bytes_staged") == node.file.stat().st_size
