# SPDX-License-Identifier: MIT
"""dlfs.vision beside Pillow and torchvision, and in the loaders."""

import io
import itertools
import pickle
import random
import struct
import subprocess
import sys
import threading
import zlib
from collections import Counter
from importlib import metadata

import dlfs
import numpy as np
import pytest
import torch
import torchvision
from dlfs.vision import CenterCrop, ImageError, RandomResizedCrop, Resize
from PIL import Image
from torchvision.transforms import InterpolationMode, functional

# docs/vision.md states these. Each is an image's mean and largest difference, in levels of 255.
FULL_SCALE = 0.5, 2
BICUBIC = 0.5, 24
DCT_SCALE = 2, 32
BAD = 13


@pytest.fixture(scope="module")
def photo():
    portrait = "matplotlib/mpl-data/sample_data/grace_hopper.jpg"
    return Image.open(metadata.distribution("matplotlib").locate_file(portrait)).convert("RGB")


def encode(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def pack_files(tmp_path_factory):
    def pack_files(files):
        items = ((f"{number:03}.JPEG", file, number) for number, file in enumerate(files))
        return dlfs.pack(items, tmp_path_factory.mktemp("images") / "images.img")

    return pack_files


@pytest.fixture(scope="module")
def thumbnails(photo):
    return [encode(photo.crop((5 * n, 100, 5 * n + 80, 160))) for n in range(40)]


@pytest.fixture(scope="module")
def small(pack_files, thumbnails):
    return pack_files(thumbnails)


@pytest.fixture(scope="module")
def one_bad(pack_files, thumbnails):
    return pack_files(file[:-100] if n == BAD else file for n, file in enumerate(thumbnails))


def assert_close(ours, theirs, limits=FULL_SCALE):
    difference = np.abs(ours.astype(int) - np.asarray(theirs))
    assert difference.mean() <= limits[0] and difference.max() <= limits[1]


def assert_like_torchvision(volume, size, limits=FULL_SCALE, interpolation="bilinear", epochs=2):
    batch, mode = volume.read_many(range(len(volume))), InterpolationMode(interpolation)
    originals = list(map(dlfs.torch.decode_image, batch))
    crop = RandomResizedCrop(size, flip=True, interpolation=interpolation)
    for epoch in range(epochs):
        boxes = crop.boxes(batch, epoch=epoch).tolist()
        for ours, image, (*box, flip) in zip(
            crop(batch, epoch=epoch), originals, boxes, strict=True
        ):
            theirs = functional.resized_crop(image, *box, size, mode)
            assert_close(ours, functional.hflip(theirs) if flip else theirs, limits)
    short_side = max(size) * 8 // 7
    centers = CenterCrop(size, resize=short_side, interpolation=interpolation)(batch)
    wholes = Resize(size, interpolation=interpolation)(batch)
    for center, whole, image in zip(centers, wholes, originals, strict=True):
        resized = functional.resize(image, short_side, mode)
        assert_close(center, functional.center_crop(resized, size), limits)
        assert_close(whole, functional.resize(image, size, mode), limits)


def interlaced_png(pixels):
    """Pillow writes none."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    passes = (
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    )
    rows = (row for x, y, across, down in passes for row in pixels[y::down, x::across])
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 1)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows), 1)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + data, b"IEND")))


def test_every_kind_of_file_is_close_to_torchvision(photo, pack_files):
    image = photo.crop((100, 50, 401, 277))
    files = [encode(image, quality=90, subsampling=chroma) for chroma in range(3)]
    files += [encode(image, progressive=True), encode(image, restart_marker_blocks=3)]
    files += [encode(image.convert("L")), encode(image, keep_rgb=True), encode(image) + b"trailer"]
    files.append(encode(Image.merge("CMYK", (*image.split(), image.convert("L")))))
    modes = "RGB", "RGBA", "L", "LA", "P", "1"
    files += [encode(image.convert(mode), "PNG", compress_level=1) for mode in modes]
    files += [encode(image.convert("P"), "PNG", transparency=3), interlaced_png(np.asarray(image))]
    assert_like_torchvision(pack_files(files), (112, 96))


@pytest.mark.parametrize(
    ("interpolation", "limits"), [("bilinear", FULL_SCALE), ("bicubic", BICUBIC)]
)
def test_a_photograph_is_close_to_torchvision(photo, pack_files, interpolation, limits):
    volume = pack_files([encode(photo, quality=95)])
    assert_like_torchvision(volume, (224, 224), limits, interpolation, epochs=20)


def test_large_images_are_scaled_in_the_dct_and_stay_close(photo, pack_files):
    volume = pack_files(encode(photo.crop((0, 0, 509, 595)), subsampling=n) for n in range(3))
    for side in 12, 24, 56:
        assert_like_torchvision(volume, (side, side), DCT_SCALE, epochs=4)


def test_less_than_an_eightfold_reduction_is_decoded_at_full_scale(photo):
    file = encode(photo.crop((0, 0, 511, 511)))
    from_jpeg, from_png = Resize(64)([file, encode(dlfs.torch.decode_image(file), "PNG")])
    assert_close(from_jpeg, from_png, (0.01, 1))


def test_any_size_of_noise_is_antialiased_as_pillow_does(pack_files):
    numbers = np.random.default_rng(1)
    sizes = [(1, 1), (1, 40), (40, 1), (2, 3), (32, 32), *numbers.integers(1, 120, (40, 2))]
    images = (Image.fromarray(numbers.integers(0, 256, (*size, 3), np.uint8)) for size in sizes)
    volume = pack_files(encode(image, subsampling=n % 3) for n, image in enumerate(images))
    assert_like_torchvision(volume, (32, 32))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_no_ratio_gets_a_column_wrong(interpolation):
    """zimg's AVX-512 code does, at ratios just above 2."""
    numbers, resize = np.random.default_rng(1), Resize((8, 48), interpolation=interpolation)
    for width in range(48, 200):
        image = Image.fromarray(numbers.integers(64, 192, (8, width, 3), np.uint8))
        theirs = functional.resize(image, (8, 48), InterpolationMode(interpolation))
        assert_close(resize([encode(image, "PNG")])[0], theirs)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_each_pass_rounds_as_pillows(photo, interpolation):
    mode = InterpolationMode(interpolation)
    for size in (224, 224), (700, 333):
        narrowed = functional.resize(photo, (photo.height, size[1]), mode)
        (ours,) = Resize(size, interpolation=interpolation)(
            [encode(photo, "PNG", compress_level=0)]
        )
        assert_close(ours, functional.resize(narrowed, size, mode), (0.05, 2))


def test_a_wide_result_is_flipped_whole(photo, pack_files):
    volume = pack_files([encode(photo.resize((9000, 40)))])
    assert_like_torchvision(volume, (30, 30), epochs=0)
    batch = volume.read_many([0])
    plain, flipped = (
        RandomResizedCrop((20, 6000), ratio=(200, 200), flip=f) for f in (False, True)
    )
    epoch = next(n for n in range(50) if flipped.boxes(batch, epoch=n)[0, 4])
    assert (flipped(batch, epoch=epoch) == plain(batch, epoch=epoch)[:, :, ::-1]).all()


def test_a_center_crop_without_resizing_is_exact_and_pads(thumbnails):
    image = dlfs.torch.decode_image(thumbnails[0])
    for size in (31, 45), (60, 80), (75, 50), (101, 101):
        assert_close(
            CenterCrop(size)(thumbnails[:1])[0], functional.center_crop(image, size), (0, 0)
        )


def test_sixteen_bits_are_scaled_to_eight():
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    (pixels,) = Resize(16)([encode(Image.fromarray(ramp * 257), "PNG")])
    assert (pixels == ramp[..., None]).all()


def test_crops_are_distributed_as_torchvisions(small, thumbnails):
    crop, batch = RandomResizedCrop(8, flip=True), small.read_many(range(40))
    ours = np.concatenate([crop.boxes(batch, epoch=epoch) for epoch in range(50)])
    torch.manual_seed(0)
    draw, image = torchvision.transforms.RandomResizedCrop.get_params, torch.empty(3, 60, 80)
    theirs = np.array([draw(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in ours])
    quantiles = [np.quantile(boxes, (0.1, 0.5, 0.9), axis=0) for boxes in (ours[:, :4], theirs)]
    assert np.abs(quantiles[0] - quantiles[1]).max() <= 3
    assert 0.45 < ours[:, 4].mean() < 0.55
    assert not RandomResizedCrop(8).boxes(batch)[:, 4].any()
    for ratio in (9, 10), (0.1, 0.2):
        (box,) = RandomResizedCrop(8, (1, 1), ratio).boxes(batch.take([0]))
        assert tuple(box[:4]) == draw(image, (1, 1), ratio)


def boxes_of(source, batch_size=7, world_size=1, epoch=0, crop_seed=0, **options):
    """How often each (id, *box) comes in an epoch."""
    crop, found = RandomResizedCrop(8, flip=True, seed=crop_seed), Counter()
    for rank in range(world_size):
        loader = dlfs.Loader(
            source, batch_size, rank=rank, world_size=world_size, tail="uneven", **options
        )
        loader.set_epoch(epoch)
        for batch in loader:
            found.update(map(tuple, np.column_stack([batch.ids, crop.boxes(batch)]).tolist()))
    return found


def test_choices_depend_on_the_seeds_and_the_epoch_and_not_on_the_order(small):
    boxes = boxes_of(small)
    assert len({box[1:] for box in boxes}) == 40
    assert boxes_of(small, 3, world_size=3, shuffle="exact") == boxes
    assert boxes_of(small.select(ids=[9, 2, 30])) <= boxes
    for change in {"epoch": 1}, {"seed": 1}, {"crop_seed": 1}:
        assert not boxes_of(small, **change) & boxes


@pytest.mark.parametrize("shuffle", ["exact", "chunk", "merged", "none"])
@pytest.mark.parametrize("way", ["weights", "list", "mixture"])
def test_each_repeat_gets_its_own_crop_at_any_world_size(small, way, shuffle):
    source, options = small, {"weights": [1] * 4 + [0] * 36, "draws": 60}
    if way == "list":
        source, options = small.select(ids=[3, 5, 3] * 20), {}
    elif way == "mixture":
        parts = small.select(ids=[1, 2, 1]), small.select(ids=range(10, 15))
        source, options = dlfs.mix(parts, [1, 1], length=60), {}
    boxes = boxes_of(source, shuffle=shuffle, **options)
    assert len(boxes) == 60
    assert boxes_of(source, 5, world_size=3, shuffle=shuffle, **options) == boxes


def test_threads_copies_and_pickles_give_the_same_pixels(small):
    loader = dlfs.Loader(small, 40, seed=5, weights=[1] * 40)
    loader.set_epoch(3)
    (batch,) = loader
    expected = RandomResizedCrop(16, flip=True, threads=1)(batch)
    assert (expected.dtype, expected.shape) == (np.uint8, (40, 16, 16, 3))
    crop, sent = pickle.loads(pickle.dumps((RandomResizedCrop(16, flip=True, threads=5), batch)))
    assert (crop(sent) == expected).all()
    assert (crop(batch.take([7, 2])) == expected[[7, 2]]).all()
    assert crop(batch.take([])).shape == (0, 16, 16, 3)


def loaders(volume, crop, kind, **options):
    """The object that has the state, and the one that gives (images, labels)."""
    if kind == "map":
        loader = dlfs.Loader(volume, 4, **options)
        return loader, loader.map(crop.with_labels)
    dataset = dlfs.torch.IterableDataset(volume, 4, batch_transform=crop.with_labels, **options)
    loader = dlfs.torch.DataLoader(dataset, num_workers=kind)
    return loader, loader


def plain(items):
    return [(np.asarray(images).tobytes(), labels.tolist()) for images, labels in items]


class Watched(RandomResizedCrop):
    def __init__(self):
        super().__init__(8, flip=True)
        self.calls = threading.Semaphore(0)

    def with_labels(self, batch):
        self.calls.release()
        return super().with_labels(batch)


@pytest.mark.parametrize("kind", ["map", 0])
def test_decoding_ahead_never_moves_the_state(small, kind):
    crop, by_hand = Watched(), dlfs.Loader(small, 4)
    expected = [plain(map(RandomResizedCrop(8, flip=True).with_labels, by_hand)) for _ in range(2)]
    loader, items = loaders(small, crop, kind)
    iterator = iter(items)
    assert plain(itertools.islice(iterator, 3)) == expected[0][:3]
    assert all(crop.calls.acquire(timeout=60) for _ in range(5))
    assert loader.state_dict()["step"] == 3
    resumed, rest = loaders(small, crop, kind)
    resumed.load_state_dict(loader.state_dict())
    assert plain(rest) == plain(iterator) == expected[0][3:]
    assert plain(rest) == plain(items) == expected[1]
    assert len(items) == 10


def test_workers_give_the_same_crops_and_share_the_cores(small, monkeypatch):
    def by_label(items):
        pairs = (zip(labels.tolist(), np.asarray(images), strict=True) for images, labels in items)
        return {label: image.tobytes() for label, image in itertools.chain(*pairs)}

    crop = RandomResizedCrop(8, flip=True)
    expected = by_label(loaders(small, crop, "map")[1])
    monkeypatch.setattr(dlfs._native, "core_share", lambda workers: {2: 1}[workers])
    assert by_label(loaders(small, crop, 2)[1]) == expected


def test_a_stage_alone_is_a_batch_transform(small):
    dataset = dlfs.torch.IterableDataset(small, 32, batch_transform=CenterCrop(8, resize=9))
    assert [images.shape for images in dlfs.torch.DataLoader(dataset)] == [
        (32, 8, 8, 3),
        (8, 8, 8, 3),
    ]


@pytest.mark.parametrize("kind", ["map", 0, 1])
def test_a_corrupt_file_is_named_at_its_own_batch_or_skipped(small, one_bad, kind, caplog):
    crop = RandomResizedCrop(8)
    loader, items = loaders(one_bad, crop, kind, shuffle=False)
    with pytest.raises(dlfs.SampleError, match=r"013\.JPEG.*cut short") as caught:
        list(items)
    assert (caught.value.id, caught.value.path) == (BAD, "013.JPEG")
    assert loader.state_dict()["step"] == BAD // 4
    skipping, rest = loaders(one_bad, crop, kind, shuffle=False, on_error="skip")
    skipping.load_state_dict(loader.state_dict())
    rest = plain(rest)
    assert rest[0] == plain([crop.with_labels(small.read_many([12, 14, 15]))])[0]
    assert len(rest) == 7
    assert kind == 1 or "013.JPEG" in caplog.text


def test_a_mapped_pass_stays_at_a_batch_that_failed(one_bad):
    items = iter(dlfs.Loader(one_bad, 20, shuffle=False).map(Resize(8)))
    for _ in range(2):
        with pytest.raises(ImageError, match="013"):
            next(items)


def test_a_batch_of_only_bad_files_gets_a_stand_in(one_bad):
    loader = dlfs.Loader(one_bad, 1, shuffle=False, on_error="skip")
    labels = [labels[0] for _, labels in loader.map(Resize(8).with_labels)]
    assert len(labels) == 40 and BAD not in labels


def test_each_kind_of_bad_file_gives_its_cause(photo, pack_files, capfd):
    jpeg, png = encode(photo), encode(photo.resize((64, 64)), "PNG")
    frame = jpeg.index(b"\xff\xc0") + 5
    progressive = encode(photo.resize((8, 8)).convert("L"), progressive=True)
    start = progressive.index(b"\xff\xda")
    first_scan = progressive[start : progressive.index(b"\xff\xc4", start)]
    causes = {
        b"": "empty",
        b"<html>Not found</html>": "neither a JPEG nor a PNG",
        jpeg[:100]: "bad JPEG",
        jpeg[:-50]: "cut short",
        jpeg[:2000] + b"\xff\xd9": "premature end",
        jpeg[:frame]
        + b"\xfd\xe8" * 2
        + jpeg[frame + 4 :]: "65000 x 65000 has more than max_pixels",
        progressive[:start] + first_scan * 600 + b"\xff\xd9": "over 500 scans",
        png[:-50]: "cut short",
        png[:200] + b"damage" + png[206:]: "bad PNG",
    }
    volume = pack_files([jpeg, *causes])
    for number, cause in enumerate(causes.values(), 1):
        with pytest.raises(ImageError, match=rf"{number:03}\.JPEG.*{cause}"):
            CenterCrop(8, threads=3)(volume.read_many([0, number, 0, 1]))
    assert Resize(8, max_pixels=64 * 64)([png]).any()
    with pytest.raises(ImageError, match=r"image 0 of the list.*max_pixels"):
        Resize(8, max_pixels=64 * 64 - 1)([png])
    assert not capfd.readouterr().err


def test_mutated_files_decode_or_are_refused(photo):
    numbers, image, outcomes = random.Random(1), photo.resize((70, 50)), Counter()
    files = encode(image), encode(image, progressive=True), encode(image.convert("CMYK"))
    for _ in range(1500):
        file = bytearray(numbers.choice(files))
        for _ in range(numbers.randint(1, 3)):
            file[numbers.randrange(700)] = numbers.randrange(256)
        try:
            CenterCrop(numbers.randint(1, 9), numbers.randint(1, 60), max_pixels=1 << 16)([file])
            outcomes["decoded"] += 1
        except ImageError:
            outcomes["refused"] += 1
    assert min(outcomes["decoded"], outcomes["refused"]) > 100


def test_the_image_is_found_among_fields(thumbnails, make_tree, pack):
    files = {
        "a.jpg": thumbnails[0],
        "a.txt": b"text",
        "b.jpg": thumbnails[1],
        "b.mask": thumbnails[2],
    }
    volume = dlfs.open(pack(make_tree(files), "--webdataset")[0])
    expected = Resize(8)(thumbnails[:2])
    assert (Resize(8)(volume.read_many([0])) == expected[:1]).all()
    assert (Resize(8, field="jpg")(volume.read_many([0, 1])) == expected).all()
    with pytest.raises(ValueError, match="choose one with field="):
        Resize(8)(volume.read_many([1]))
    with pytest.raises(ImageError, match=r"'a'.*none of the fields.*'mask'"):
        Resize(8, field="mask")(volume.read_many([0]))


def test_results_land_in_the_callers_memory(small, pack_files):
    batch, out = small.read_many(range(3)), torch.zeros(4, 8, 8, 3, dtype=torch.uint8)
    assert Resize(8)(batch, out=out).data_ptr() == out.data_ptr()
    assert (out[:3].numpy() == Resize(8)(batch)).all() and not out[3].any()
    for wrong in out[:2], out.float(), out.transpose(1, 2), out.tolist():
        with pytest.raises(ValueError, match="out must be"):
            Resize(8)(batch, out=wrong)
    rows = pack_files([struct.pack("4f", n, 1, 2, 3) for n in range(3)]).read_many(range(3))
    for source in rows, rows.take(range(3)):
        out = torch.zeros(4, 2, 2)
        assert source.array("float32", (2, -1), out=out).data_ptr() == out.data_ptr()
        assert (out[:3].numpy() == rows.array("float32", (2, 2))).all()


@pytest.mark.parametrize(
    "keep", [lambda images: images[1:][0], torch.from_numpy, torch.from_dlpack, memoryview]
)
def test_memory_is_used_again_only_when_no_view_is_left(thumbnails, keep):
    resize = Resize(8)
    images = resize(thumbnails[:2])
    address, kept = images.ctypes.data, keep(images)
    expected = np.asarray(kept).copy()
    del images
    others = resize(thumbnails[2:4])
    assert (np.asarray(kept) == expected).all() and others.ctypes.data != address
    del kept
    assert resize(thumbnails[2:4]).ctypes.data == address


def test_pin_memory_asks_pytorch_for_pinned_memory(small, monkeypatch):
    asked, empty = [], torch.empty
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch,
        "empty",
        lambda *shape, pin_memory, **rest: asked.append(pin_memory) or empty(*shape, **rest),
    )
    batch = small.read_many(range(3))
    assert (Resize(8, pin_memory=True)(batch).numpy() == Resize(8)(batch)).all()
    assert asked == [True]


@pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")
def test_torchvisions_batch_decoder_reads_the_batch_in_place(small):
    batch = next(iter(dlfs.Loader(small, 8)))
    tensors = dlfs.vision.encoded_tensors(batch)
    addresses = [np.frombuffer(sample, np.uint8).ctypes.data for sample in batch]
    assert [tensor.data_ptr() for tensor in tensors] == addresses
    assert [array.ctypes.data for array in dlfs.vision.encoded_arrays(batch)] == addresses
    expected = Resize((60, 80))(batch)
    del batch
    for ours, theirs in zip(expected, torchvision.io.decode_jpeg(tensors), strict=True):
        assert_close(ours, theirs.permute(1, 2, 0))


def test_wrong_arguments_are_refused(thumbnails):
    for wrong in (
        {"size": 0},
        {"size": (1, 2, 3)},
        {"scale": (1, 0.5)},
        {"ratio": (0, 1)},
        {"flip": 0.5},
        {"interpolation": "area"},
    ):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            RandomResizedCrop(**{"size": 8} | wrong)
    with pytest.raises(TypeError, match=r"needs a dlfs\.Batch"):
        RandomResizedCrop(8)(thumbnails)
    with pytest.raises(TypeError, match="use batch_transform"):
        Resize(8)(thumbnails[0])


def test_only_the_stage_loads_the_codecs():
    script = """
import dlfs, sys
def loaded(): return "libzimg" in open("/proc/self/maps").read()
assert not loaded() and dlfs.vision and loaded() and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
