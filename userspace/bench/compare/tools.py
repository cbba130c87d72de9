"""The programs that the suite runs, and the machine that it runs on."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from compare import spdk_target

ROOT = Path(__file__).resolve().parents[3]
BUILD = (ROOT / os.environ.get("DLFS_BUILD", "build")).resolve()
READER = BUILD / "tools/compare-read"
PLUGIN = BUILD / "lib/libdlfs-spdk.so"
IN_GUEST = "DLFS_GUEST" in os.environ
NO_SPDK = "the SPDK plug-in is not built: set SPDK_DIR"
NO_TARGET = "nvmf_tgt is neither on PATH nor under SPDK_DIR"

Word = str | Path | int | float


class CompareError(Exception):
    """The suite cannot go on."""


class UnavailableError(Exception):
    """Something is left out. The message says why."""


def output(*command: Word, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise CompareError(f"{shlex.join(words)}: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def need(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise UnavailableError(f"{program} is not on PATH")


def redis_program() -> str:
    """Debian's redis-server is a link to this one program, which goes by the name it is given."""
    return shutil.which("redis-check-rdb") or need("redis-server")


def drop_caches() -> None:
    Path("/proc/sys/vm/drop_caches").write_text("3")


def describe_machine() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "CPUs": f"{os.cpu_count()} x {model[1] if model else platform.machine()}",
        "memory": f"{memory / 2**30:.0f} GiB",
        "kernel": platform.release(),
    }


def describe_versions() -> dict[str, str]:
    commands = {
        "DLFS": (f"{BUILD}/bin/dlfs", "--version"),
        "SPDK's target": (spdk_target.find_program() or "nvmf_tgt", "--version"),
        "fio": ("fio", "--version"),
        "Redis": ("redis-cli", "--version"),
        "MPI": ("mpirun", "--version"),
        "QEMU": ("qemu-system-x86_64", "--version"),
    }
    return {
        name: output(*command).partition("\n")[0]
        for name, command in commands.items()
        if shutil.which(command[0])
    }
