"""The machine under a benchmark: its programs, caches, counters and description."""

import contextlib
import json
import multiprocessing
import os
import platform
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from harness.results import Figures

ROOT = Path(__file__).resolve().parents[3]
BUILD = (ROOT / os.environ.get("DLFS_BUILD", "build")).resolve()
IN_GUEST = "DLFS_GUEST" in os.environ
DROP_CACHES = Path("/proc/sys/vm/drop_caches")
may_drop_caches = os.access(DROP_CACHES, os.W_OK)

Result = TypeVar("Result")


class BenchError(Exception):
    """The benchmark cannot go on."""


class UnavailableError(BenchError):
    """This machine cannot run a contender or a part. The message says why."""


def need(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise UnavailableError(f"{program} is not on PATH")


def output(*command: object, env: Mapping[str, object] = {}, **keywords: Any) -> str:
    """Runs a program. build/bin and build/tools are on PATH, and `env` adds to the environment."""
    words = [str(word) for word in command]
    environment = os.environ | {name: str(value) for name, value in env.items()}
    keywords.setdefault("stdin", subprocess.DEVNULL)
    result: subprocess.CompletedProcess[str] = subprocess.run(
        words, capture_output=True, env=environment, errors="replace", check=False, **keywords
    )
    if result.returncode:
        raise BenchError(f"{shlex.join(words)}: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def figures_of(*command: object, **keywords: Any) -> Figures:
    """The numbers in the JSON object that a program prints."""
    printed = json.loads(output(*command, **keywords))
    return {name: value for name, value in printed.items() if isinstance(value, int | float)}


def timed(*command: object) -> Figures:
    start = time.perf_counter()
    output(*command)
    return {"seconds": time.perf_counter() - start}


def fio(*options: object, **variables: object) -> Figures:
    """One job that only reads. Its buffers get huge pages, as the library's do."""
    variables["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    text = output(need("fio"), "--readonly", "--output-format=json", *options, env=variables)
    job = json.loads(text[text.index("{") :])["jobs"][0]
    seconds = max(job["read"]["runtime"], 1) / 1000
    return {
        "samples": job["read"]["total_ios"],
        "bytes": job["read"]["io_bytes"],
        "seconds": seconds,
        "cpu_seconds": seconds * (job["usr_cpu"] + job["sys_cpu"]) / 100,
    }


def drop_caches() -> bool:
    """Empties the whole machine's page cache and inode cache, if it may."""
    if may_drop_caches:
        os.sync()
        DROP_CACHES.write_text("3")
    return may_drop_caches


def evict(path: Path) -> Path:
    """Drops a file from the page cache, or a folder's files and, for root, their inodes."""
    if path.is_dir() and drop_caches():
        return path
    return evict_contents(path)


def evict_contents(path: Path) -> Path:
    """Leaves inodes and other files alone, such as the modules that a reader imports late."""
    for each in filter(Path.is_file, [path, *path.rglob("*")]):
        with each.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def warm(path: Path) -> Path:
    """Brings a file into the page cache."""
    with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
        shutil.copyfileobj(file, nowhere, 8 << 20)
    return path


@contextlib.contextmanager
def fuse_mounted(folder: Path, *server: object) -> Iterator[Path]:
    """Runs a FUSE server that stays in the foreground, with the folder as its last argument."""
    if IN_GUEST:
        output("modprobe", "fuse")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        raise UnavailableError("this user may not use /dev/fuse")
    folder.mkdir(exist_ok=True)
    with subprocess.Popen([*map(str, server), folder], stdin=subprocess.DEVNULL) as process:
        try:
            while not folder.is_mount():
                if process.poll() is not None:
                    raise BenchError(f"{server[0]} did not mount {folder}")
                time.sleep(0.002)
            yield folder
        finally:
            process.terminate()


def in_child(work: Callable[[], Result]) -> Result:
    """Does the work in a fork, so that no thread or mapping outlasts it."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def answer() -> None:
        try:
            sender.send(work())
        except BenchError as error:
            sender.send(error)

    child = multiprocessing.get_context("fork").Process(target=answer)
    child.start()
    sender.close()
    try:
        result: Result = receiver.recv()
    except EOFError:
        raise BenchError("a contender's process died") from None
    finally:
        child.join()
    if isinstance(result, BenchError):
        raise result
    return result


def counted(devices: Sequence[Path], work: Callable[[], Figures]) -> Figures:
    """Adds the read commands and bytes that the work costs these block devices."""

    def count(field: int) -> int:
        return sum(int((path / "stat").read_text().split()[field]) for path in paths)

    # With NVMe multipath, the kernel counts on the hidden device of each path.
    block, paths = Path("/sys/block"), []
    for name in (device.name for device in devices):
        paths += list(block.glob(re.sub(r"(n\d+)$", r"c*\1", name))) or [block / name]
    commands, sectors = count(0), count(2)
    return work() | {"commands": count(0) - commands, "device_bytes": (count(2) - sectors) * 512}


def disk_under(folder: Path) -> Path:
    number = folder.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if not device.exists():
        raise UnavailableError(f"{folder} is on no disk that could be throttled")
    return Path("/dev", (device.parent if (device / "partition").exists() else device).name)


def guest_disk(index: int) -> Path:
    """The device of scripts/vm's --disk with this index."""
    high, low = divmod(index, 26)
    return Path(f"/dev/vd{chr(ord('a') + high - 1) if high else ''}{chr(ord('a') + low)}")


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cpu = model[1] if model else platform.machine()
    return f"{os.cpu_count()} x {cpu}, {memory:.0f} GiB, Linux {platform.release()}"


def facts(data: Path, peers: Sequence[str]) -> dict[str, str]:
    from importlib import metadata  # slow to import in a guest

    found = {"date": time.strftime("%Y-%m-%d %H:%M %Z"), "host": describe()}
    found["file system"] = output("findmnt", "-no", "FSTYPE", "-T", data).split()[-1]
    if not may_drop_caches:
        found["cold files"] = (
            "their inodes stayed cached, since dropping them takes root and no --tiny"
        )
    for peer in ("dlfs", *peers):
        with contextlib.suppress(metadata.PackageNotFoundError):
            is_program = shutil.which(peer)
            version = output(peer, "--version") if is_program else metadata.version(peer)
            found[peer] = version.partition("\n")[0]
    return found
