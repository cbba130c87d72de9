# SPDX-License-Identifier: MIT
"""Runs QEMU, relays the command's streams and watches the kernel's console."""

import argparse
import contextlib
import ctypes
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable

from . import VmError

TIMED_OUT = 124
PR_SET_PDEATHSIG = 1
BLOCK = 1 << 16
FAULTS = (
    r"WARNING:|BUG[: ]|kernel BUG|Oops|general protection|UBSAN:|Kernel panic|VFS: Busy inodes"
    r"|-+\[ cut here"
)
STALLS = r"watchdog: BUG|INFO: task .* blocked|rcu: INFO: .*stall|BUG: workqueue lockup"
# Bad page, oops and warning: they show even if the command silenced the console.
BAD_TAINTS = 1 << 5 | 1 << 7 | 1 << 9
PAUSE_SECONDS = 5


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        select.select([], [fd], [])
        with contextlib.suppress(BlockingIOError):
            view = view[os.write(fd, view) :]


def relay(source: socket.socket, fd: int, end_mark: bytes) -> bytes | None:
    """Copies to fd up to the end mark, and returns the line that follows it."""
    held = b""
    while data := source.recv(BLOCK):
        held += data
        keep = held.find(end_mark)
        if keep < 0:
            keep = held.rfind(end_mark[:1])
            if keep < 0 or not end_mark.startswith(held[keep:]):
                keep = len(held)
        write_all(fd, held[:keep])
        held = held[keep:]
        if held.startswith(end_mark) and held.endswith(b"\n"):
            return held[len(end_mark) :]
    return None


def feed(sink: socket.socket) -> None:
    """Sends standard input as counted blocks, since a virtual port has no end of file."""
    with contextlib.suppress(OSError):
        if not os.isatty(0) or os.tcgetpgrp(0) == os.getpgrp():
            while data := os.read(0, BLOCK):
                sink.sendall(b"%d\n%s" % (len(data), data))
    with contextlib.suppress(OSError):
        sink.sendall(b"0\n")


def background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def wait_for(threads: list[threading.Thread], timeout: int | None) -> bool:
    """Returns whether we were stopped meanwhile, as by Ctrl-Z; such time does not count."""
    was_paused, waited = False, 0.0
    for thread in threads:
        while thread.is_alive() and not (timeout and waited > timeout):
            start = time.monotonic()
            thread.join(0.5)
            elapsed = time.monotonic() - start
            was_paused |= elapsed > PAUSE_SECONDS
            waited += min(elapsed, PAUSE_SECONDS)
    return was_paused


def check_console(console: str, taints: int, was_paused: bool) -> None:
    # A guest takes its own pause for a stall.
    pattern = f"(?!{STALLS})({FAULTS})" if was_paused else f"({STALLS}|{FAULTS})"
    trouble = re.search(rf"^\[[ \d.]+\](\[ *[TC]\d+\])? {pattern}", console, re.MULTILINE)
    if trouble:
        report = console[trouble.start() :].splitlines()[:120]
        raise VmError("\n".join(["the guest's kernel reported a problem:", *report]))
    if taints & BAD_TAINTS:
        raise VmError(f"the guest's kernel reported a problem (taint flags {taints:#x})")


def run(command: list[str], initramfs_fd: int, end_mark: bytes, options: argparse.Namespace) -> int:
    pairs = [socket.socketpair() for _ in range(3)]
    stdin, stdout, stderr = (ours for ours, _ in pairs)
    command = [*command, "-device", "virtio-serial-pci,max_ports=4"]
    for number, (_, theirs) in enumerate(pairs, 1):
        command += ["-chardev", f"socket,id=port{number},fd={theirs.fileno()}"]
        command += ["-device", f"virtserialport,chardev=port{number},nr={number}"]
    if not options.command:
        command += ["-chardev", "stdio,id=tty,signal=off", "-device", "virtconsole,chardev=tty"]

    with (
        open(options.console, "w+b") if options.console else tempfile.TemporaryFile() as log,
        tempfile.TemporaryFile() as complaints,
    ):
        command += ["-serial", f"file:/proc/self/fd/{log.fileno()}"]
        qemu = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL if options.command else None,
            stdout=subprocess.DEVNULL if options.command else None,
            stderr=complaints,
            pass_fds=[initramfs_fd, log.fileno(), *(theirs.fileno() for _, theirs in pairs)],
            preexec_fn=die_with_parent,
        )
        for _, theirs in pairs:
            theirs.close()
        results: dict[int, bytes | None] = {}

        def output(source: socket.socket, fd: int) -> None:
            try:
                results[fd] = relay(source, fd, end_mark)
            except BrokenPipeError:
                results[fd] = b"%d 0" % (128 + signal.SIGPIPE)
                qemu.terminate()
            except ConnectionError:
                results[fd] = None

        try:
            if options.command:
                background(lambda: feed(stdin))
            else:
                stdin.sendall(b"0\n")
            relays = [background(lambda: output(stdout, 1)), background(lambda: output(stderr, 2))]
            was_paused = wait_for(relays, options.timeout)
            timed_out = any(thread.is_alive() for thread in relays)
        finally:
            qemu.terminate()
            try:
                qemu.wait(10)
            except subprocess.TimeoutExpired:
                qemu.kill()

        console = log.read().decode(errors="replace").replace("\r", "")
        complaints.seek(0)
        last_words = console.splitlines()[-20:] + complaints.read().decode().splitlines()

    ending = results.get(1) or results.get(2)
    status, taints = map(int, ending.split()) if ending else (None, 0)
    check_console(console, taints, was_paused)
    if timed_out:
        print(f"vm: stopped after {options.timeout} s", *last_words, sep="\n", file=sys.stderr)
        return TIMED_OUT
    if status is None:
        if qemu.returncode and qemu.returncode < 0:
            last_words.append(f"QEMU: {signal.strsignal(-qemu.returncode)}")
        raise VmError("\n".join(["the guest ended before its command did:", *last_words]))
    return status
