# SPDX-License-Identifier: MIT
import json
import os

import pytest
from volume_format import Volume


@pytest.fixture
def mkfs(run, tmp_path_factory):
    """mkfs(source, *options): the new Volume, checked by fsck.dlfs, with .summary and .warnings."""

    def mkfs(source, *options, members=1, stdin=b"", prefix=(), **keywords):
        folder = tmp_path_factory.mktemp("volume")
        images = [folder / f"member{index}.img" for index in range(members)]
        command = [*prefix, "mkfs.dlfs", "--json", "--from", source, *options, *images]
        result = run(*command, input=stdin, text=False, **keywords)
        run("fsck.dlfs", *images)
        volume = Volume(images)
        volume.summary = json.loads(result.stdout)
        volume.warnings = os.fsdecode(result.stderr)
        return volume

    return mkfs


@pytest.fixture
def refusal(run, tmp_path_factory):
    """refusal(source, *options): the message of a pack that must fail and leave nothing."""

    def refusal(source, *options, stdin=b"", prefix=(), **keywords):
        folder = tmp_path_factory.mktemp("refused")
        command = [*prefix, "mkfs.dlfs", "--from", source, *options, folder / "new.img"]
        result = run(*command, input=stdin, text=False, check=False, **keywords)
        assert result.returncode in (1, 2), result.stderr
        assert not list(folder.iterdir())
        return os.fsdecode(result.stderr)

    return refusal


@pytest.fixture
def file_of(tmp_path):
    """file_of("a.tar", data): its path."""

    def file_of(name, data):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return file_of


@pytest.fixture(scope="session")
def unprivileged():
    """A prefix under which even root must obey permissions."""
    drop = "-dac_override,-dac_read_search"
    return () if os.geteuid() else ("setpriv", f"--bounding-set={drop}", f"--inh-caps={drop}")
