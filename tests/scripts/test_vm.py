# SPDX-License-Identifier: MIT
"""scripts/vm. A boot takes seconds, so one boot serves all that a passing command can show."""

import os
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

ARGUMENTS = ["two words", "", "$HOME", "it's", "a\nb", "*", "--flag=é", "\udcff"]
INPUT = random.Random(0).randbytes(300_000)
SCRIPT = r"""
printf '%s\0' "$@" > arguments
pwd > folder
uname -r > release
grep -c '^dlfs ' /proc/modules > module
readlink -e /sbin/mount.dlfs > helper
setpriv --reuid=65534 --regid=65534 --clear-groups sh -c 'dlfs --help' > help
head -qc 6 /dev/vda /dev/vdb > disks
printf marked | dd of=/dev/vdb bs=1 seek=512 status=none
touch /etc/dlfs-vm-test /dlfs-vm-test
sleep 1000 &
cat
printf 'no newline' > /dev/stderr
exit 42
"""


@pytest.fixture(scope="module")
def vm(run, root_dir):
    return lambda *words, **keywords: run(root_dir / "scripts/vm", *words, check=False, **keywords)


@pytest.fixture(scope="module")
def boot(vm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vm") / "a b,c'd"
    folder.mkdir()
    for name in ("first.", "second"):
        (folder / name).write_bytes(name.encode().ljust(1 << 20, b"\0"))
    options = ["--kernel", "6.1", "--disk", "first.", "--disk", folder / "second"]
    command = ["sh", "-c", SCRIPT, "sh", *ARGUMENTS]
    result = vm(*options, "--", *command, cwd=folder, input=INPUT, text=False)
    return SimpleNamespace(result=result, folder=folder)


def test_streams_and_status_arrive_unchanged(boot):
    assert (boot.result.returncode, boot.result.stderr) == (42, b"no newline")
    assert boot.result.stdout == INPUT


def test_arguments_and_working_folder_are_kept(boot):
    received = (boot.folder / "arguments").read_bytes().split(b"\0")[:-1]
    assert received == [os.fsencode(argument) for argument in ARGUMENTS]
    assert (boot.folder / "folder").read_text() == f"{boot.folder}\n"


def test_guest_has_the_chosen_kernel_the_module_and_the_tools(boot):
    assert (boot.folder / "release").read_text().startswith("6.1.")
    assert (boot.folder / "module").read_text() == "1\n"
    assert (boot.folder / "helper").read_text().endswith("/bin/mount.dlfs\n")
    assert "usage" in (boot.folder / "help").read_text().lower()


def test_disks_come_in_order_and_keep_writes(boot):
    assert (boot.folder / "disks").read_text() == "first.second"
    assert (boot.folder / "second").read_bytes()[512:518] == b"marked"


def test_system_folders_of_the_host_stay_untouched(boot):
    assert not Path("/etc/dlfs-vm-test").exists()
    assert not Path("/dlfs-vm-test").exists()


def test_kernel_warning_fails_a_passing_command(vm):
    result = vm("--no-module", "--", "sh", "-c", "echo '<4>WARNING: CPU: 0 at test.c' >/dev/kmsg")
    assert result.returncode == 125
    assert "WARNING: CPU: 0 at test.c" in result.stderr


def test_panic_is_reported(vm):
    result = vm("--no-module", "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
    assert result.returncode == 125
    assert "Kernel panic" in result.stderr


def test_timeout_stops_the_guest(vm):
    assert vm("--no-module", "--timeout", 1, "--", "sleep", 1000).returncode == 124


@pytest.mark.parametrize(
    "option", ["--disk=/no/such/file", "--kernel=5.4", "--memory=lots", "--cpus=0"]
)
def test_bad_option_is_named(vm, option):
    result = vm(option, "--", "true")
    assert result.returncode == 2
    assert option.partition("=")[2] in result.stderr


def test_fabric_script_refuses_to_run_on_the_host(run, root_dir):
    result = run(root_dir / "scripts/guest/bin/fabric", "device", 0, check=False)
    assert result.returncode == 1
    assert "only inside scripts/vm" in result.stderr
