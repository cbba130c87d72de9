"""The samples, and their images for each contender. Each is made once, when first needed."""

import json
import os
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from compare.tools import BUILD, READER, need, output

KIB, MIB = 1 << 10, 1 << 20
SIZES = (512, 4 * KIB, 32 * KIB, 128 * KIB, MIB)
USUAL_SIZE = 4 * KIB
MDTEST_SIZES = (32 * KIB, 8 * MIB)
MDTEST_RANKS = 2
MOST_FILES = 1 << 18
FILES_IN_FOLDER = 256
FILE_SYSTEMS = ("dlfs", "ext4", "xfs", "erofs")
VOLUME_NAME = "dlfs-compare"
# Loading and probing what one host has no use for takes seconds in an emulated guest.
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_coll": "basic,libnbc,self",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci,-linuxio",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
}


@dataclass(frozen=True)
class Volume:
    """Images of members. `parts` has the offset and length of each file system in the only one."""

    images: tuple[Path, ...]
    manifest: Path
    parts: tuple[tuple[int, int], ...] = ()


def copy_image(image: Path, destination: Path, offset: int = 0, keeps_holes: bool = False) -> None:
    manner = "notrunc,sparse" if keeps_holes else "notrunc,fsync"
    flags = (f"conv={manner}", "bs=1M", "oflag=seek_bytes", "status=none")
    output("dd", f"if={image}", f"of={destination}", f"seek={offset}", *flags)


def _xfs_prototype(folder: Path, root: Path) -> str:
    lines = [
        f"{child.name} d--755 0 0\n{_xfs_prototype(child, root)}"
        if child.is_dir()
        else f"{child.name} ---644 0 0 {child.relative_to(root)}\n"
        for child in sorted(folder.iterdir())
    ]
    return "".join([*lines, "$\n"])


@dataclass(frozen=True)
class Data:
    root: Path
    set_bytes: int  # of the samples of each size
    has_mdtest: bool

    def count(self, size: int) -> int:
        return max(2, min(self.set_bytes // size, MOST_FILES))

    def mdtest(self, size: int, mount: Path) -> list[str | Path | int]:
        """The start of a command line. -G fixes the pattern that -X verifies."""
        files = max(1, self.count(size) // MDTEST_RANKS)
        tree = ("-d", mount / f"mdtest-{size}", "-F", "-n", files, "-w", size, "-G", 1)
        return [need("mpirun"), "-np", MDTEST_RANKS, need("mdtest"), *tree, "--warningAsErrors"]

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        """Each thing is a folder, which appears when it is whole."""
        folder = self.root / f"{self.set_bytes}{'-mdtest' * self.has_mdtest}" / name
        if not folder.exists():
            print(f"writing {folder}", flush=True)
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(folder)
        return folder

    def _write_source(self, folder: Path) -> None:
        for size in SIZES:
            generator = random.Random(size)
            for number in range(self.count(size)):
                parent = folder / f"{size}/{number // FILES_IN_FOLDER}"
                if number % FILES_IN_FOLDER == 0:
                    parent.mkdir(parents=True)
                (parent / f"{number}.bin").write_bytes(generator.randbytes(size))
        for size in MDTEST_SIZES if self.has_mdtest else ():
            (folder / f"mdtest-{size}").mkdir()
            output(*self.mdtest(size, folder), "-C", env=MPI_ENVIRONMENT)

    def source(self) -> Path:
        return self._made("source", self._write_source)

    def _pack(self, source: Path, folder: Path, members: int, *options: str) -> None:
        images = [folder / f"member{index}" for index in range(members)]
        output(BUILD / "bin/mkfs.dlfs", "--name", VOLUME_NAME, "--from", source, *options, *images)

    def _write_disk(self, folder: Path) -> None:
        source = self.source()
        (folder / "manifest").write_text(output(READER, "manifest", source))
        # A group for each top folder, so that an epoch over one size reads no other.
        self._pack(source, folder, 1, *(f"--replicas={top.name}=1" for top in source.iterdir()))
        disk = folder / "member0"
        sizes = [int(line.split()[1]) for line in (folder / "manifest").read_text().splitlines()]
        room = 320 * MIB + 5 * sum(max(size, 4 * KIB) + KIB for size in sizes) // 4
        image, prototype = folder / "image", folder / "prototype"
        prototype.write_text(f"none\n0 0\nd--755 0 0\n{_xfs_prototype(source, source)}")
        makers: list[tuple[str | Path | int, ...]] = [
            ("mkfs.ext4", "-q", "-b", 4096, "-N", len(sizes) * 2 + 1024, "-d", source, image),
            ("mkfs.xfs", "-q", "-s", "size=4096", "-p", prototype, image),
            ("mkfs.erofs", "--quiet", image, source),
        ]
        parts = [(0, -(-disk.stat().st_size // MIB) * MIB)]
        for maker in makers:
            image.touch()
            os.truncate(image, room)
            output(*maker, cwd=source)
            parts.append((sum(parts[-1]), -(-image.stat().st_size // MIB) * MIB))
            copy_image(image, disk, parts[-1][0], keeps_holes=True)
            image.unlink()
        os.truncate(disk, sum(parts[-1]))
        (folder / "parts").write_text(json.dumps(parts))

    def disk(self) -> Volume:
        """All four file systems on one device, so that their runs can take turns."""
        folder = self._made("disk", self._write_disk)
        parts = tuple(
            (start, length) for start, length in json.loads((folder / "parts").read_text())
        )
        return Volume((folder / "member0",), folder / "manifest", parts)

    def spread(self, members: int) -> Volume:
        def write(folder: Path) -> None:
            self._pack(self.source(), folder, members, f"--include={USUAL_SIZE}/**")
            lines = self.disk().manifest.read_text().splitlines(keepends=True)
            kept = (line for line in lines if line.split()[2].startswith(f"{USUAL_SIZE}/"))
            (folder / "manifest").write_text("".join(kept))

        folder = self._made(f"members{members}", write)
        return Volume(tuple(folder / f"member{n}" for n in range(members)), folder / "manifest")

    def fashion(self, is_whole: bool) -> Volume:
        """Beside the manifest lies `redis`: the commands that store the same samples."""

        def write(folder: Path) -> None:
            import fashion_mnist

            source = folder / "source"
            if is_whole:
                fashion_mnist.write(source)
            else:
                shutil.copytree(self.source() / "512", source / "train")
            (folder / "manifest").write_text(output(READER, "manifest", source))
            self._pack(source, folder, 1)
            with (folder / "redis").open("wb") as commands:
                for file in filter(Path.is_file, source.glob("train/**/*")):
                    words = (b"SET", bytes(file.relative_to(source)), file.read_bytes())
                    commands.write(b"*3\r\n")
                    commands.writelines(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
            shutil.rmtree(source)

        folder = self._made("fashion" if is_whole else "keys", write)
        return Volume((folder / "member0",), folder / "manifest")
