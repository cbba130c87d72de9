# SPDX-License-Identifier: MIT
"""The comparison suite's quick mode and its parts. Results are checked, and never times."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "userspace/bench"))

from compare import plan, report, summary

REQUEST = "set 0 4 128 0 1 0 1 0 1 60000 0\n"


@pytest.fixture(scope="module")
def folder(compare, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    compare("--quick", "--output", folder)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return json.loads((folder / "results.json").read_text())


def rows_of(results, sweep):
    return {row["contender"]: row for row in results["summary"] if row["sweep"] == sweep}


def test_every_path_ran_or_says_why_not(results):
    ran = set(rows_of(results, "paths"))
    left_out = {e["contender"] for e in results["skipped"] if e["sweep"] == "paths"}
    assert ran | left_out == {plan.MOUNT, plan.SPDK, *plan.OTHER_PATHS, plan.RAW_SAMPLES}
    assert left_out <= {plan.SPDK, plan.SINGLE_SPDK}
    assert all(re.search("SPDK_DIR|mdtest", entry["reason"]) for entry in results["skipped"])
    assert plan.POSIX in rows_of(results, "metadata")
    assert plan.REDIS in rows_of(results, "redis")


def test_mdtest_stats_and_reads_the_mount(results):
    for entry in results["skipped"]:
        if entry["sweep"] == "mdtest":
            pytest.skip(entry["reason"])
    runs = {run["label"]: run for run in results["runs"] if run["sweep"] == "mdtest"}
    assert (runs["stat 32 KiB"]["samples"], runs["read 32 KiB"]["bytes"]) == (32, 1 << 20)


def test_counts_are_those_of_each_path(results):
    paths = rows_of(results, "paths")
    for row in (paths[plan.MOUNT], rows_of(results, "members")[plan.MOUNT]):
        assert row["commands_per_sample"] < 0.1
        assert 4096 <= row["device_bytes_per_sample"] < 4400
    assert 0 < paths[plan.MOUNT]["system_calls_per_sample"] < 2
    assert paths[plan.SINGLE_MOUNT]["commands_per_sample"] == 1
    for name in (plan.EXT4, plan.XFS, plan.EROFS, plan.LOCAL):
        assert paths[name]["device_bytes_per_sample"] >= 4096, "the cache was not cold"
        assert 3 <= paths[name]["system_calls_per_sample"] < 6


def test_both_back_ends_issue_the_same_reads(results):
    for entry in results["skipped"]:
        if entry["sweep"] == "backends":
            pytest.skip(entry["reason"])
    for sweep in ("backends", "exact", "batch", "depth", "compute", "cores"):
        rows = rows_of(results, sweep)
        for figure in ("commands_per_sample", "device_bytes_per_sample"):
            assert rows[plan.SPDK][figure] == rows[plan.IMAGE][figure]
    assert rows_of(results, "cores")[plan.SPDK]["contended"]


def test_the_report_is_self_contained(folder, results):
    page = (folder / "report.html").read_text()
    charts = len(summary.grouped(results["summary"], "sweep", "bed"))
    assert re.findall(r'src="([^,]*)', page) == ["data:image/svg+xml;base64"] * charts
    assert "://" not in page
    assert results["machines"]["rdma/kernel"]["kernel"] in page


def test_text_stays_text_in_the_report(results):
    page = report.page(results | {"summary": [], "versions": {"fio": "<script>"}})
    assert "<script>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize("way", ["posix", "loader", "single"])
def test_the_reader_notices_wrong_bytes(run, bin_dir, make_tree, pack, tmp_path, way):
    reader = bin_dir.parent / "tools/compare-read"
    tree = make_tree({f"set/{number}": 1000 + number for number in range(9)})
    manifest = tmp_path / "manifest"
    manifest.write_text(run(reader, "manifest", tree).stdout)

    def read():
        place = tree if way == "posix" else pack(tree)[0]
        return run(reader, way, place, manifest, input=REQUEST, check=False)

    figures = json.loads(read().stdout)
    assert (figures["samples"], figures["bytes"], len(figures["latencies_ns"])) == (9, 9036, 3)
    content = (tree / "set/5").read_bytes()
    (tree / "set/5").write_bytes(content[8:16] + content[:8] + content[16:])
    result = read()
    assert (result.returncode, result.stderr) == (1, "compare-read: set/5: wrong bytes\n")


def test_a_verdict_pairs_the_runs_of_each_round():
    def runs(bed, mount_seconds, mount_cpu):
        for number, seconds in enumerate([100, *mount_seconds]):
            run = {"sweep": "backends", "bed": bed, "label": "", "round": number, "samples": 10}
            run |= {"contended": False, "seconds": 1, "machine_cpu_seconds": 1}
            yield run | {"contender": plan.SPDK}
            yield run | {
                "contender": plan.MOUNT,
                "seconds": seconds,
                "machine_cpu_seconds": mount_cpu,
            }

    level, slow, costly = summary.verdicts(
        [*runs("a", [0.5, 1, 2], 2), *runs("b", [1.1] * 3, 0.5), *runs(plan.SLOW_DISK, [1] * 3, 2)]
    )
    assert level["rate_ratio"] == {"median": 1, "least": 0.5, "most": 2}
    assert [level["is_met"], slow["is_met"], costly["is_met"]] == [True, False, False]


def test_only_a_block_device_can_be_overwritten(compare, tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("data")
    result = compare("--quick", "--output", tmp_path, "--overwrite", precious, check=False)
    assert (result.returncode, precious.read_text()) == (1, "data")
    assert "is not a whole block device" in result.stderr


def test_an_operators_run_writes_only_to_the_devices_named(run, root_dir, folder, tmp_path):
    disks = [tmp_path / name for name in "abc"]
    for disk in disks:
        disk.write_bytes(bytes(4 << 20))
    (tmp_path / "data").symlink_to(folder / "data")
    guest = [root_dir / "scripts/vm", *(f"--disk={disk}" for disk in disks)]
    guest += [f"--env=PYTHONPATH={root_dir}/userspace/bench"]
    guest += [f"--env=PATH={os.environ['PATH']}:/usr/sbin:/sbin"]
    options = ["--quick", "--sweep=members", f"--output={tmp_path}"]
    options += ["--overwrite=/dev/vda", "--overwrite=/dev/vdc"]
    run(*guest, "--", sys.executable, "-m", "compare", *options)

    rows = rows_of(json.loads((tmp_path / "results.json").read_text()), "members")
    assert (rows[plan.MOUNT]["bed"], rows[plan.MOUNT]["label"]) == (plan.OWN, "2")
    run("fsck.dlfs", disks[0], disks[2])
    assert not any(disks[1].read_bytes())


@pytest.mark.parametrize(
    ("job", "operations"),
    [
        ("files-read", 12),
        ("files-stat", 6),
        ("files-open", 6),
        ("device-limit", None),
        ("device-samples", None),
    ],
)
def test_stock_fio_runs_each_job(run, root_dir, make_tree, job, operations):
    tree = make_tree({f"set/{n % 2}/{n}": 8192 for n in range(6)} | {"image": 1 << 20})
    variables = {"FOLDER": f"{tree}/set", "DEVICE": f"{tree}/image"}
    variables |= {"SAMPLE_SIZE": "4k", "RUNTIME": "50ms"}
    job_file = root_dir / f"fio-jobs/{job}.fio"
    result = run("fio", "--readonly", "--output-format=json", job_file, env=variables, check=False)
    if re.search("O_DIRECT|direct=1|io_uring", result.stderr):
        pytest.skip(result.stderr)
    figures = json.loads(result.stdout[result.stdout.index("{") :])["jobs"][0]
    assert (figures["error"], figures["write"]["total_ios"]) == (0, 0)
    assert figures["read"]["total_ios"] == operations or (
        not operations and figures["read"]["iops"]
    )
