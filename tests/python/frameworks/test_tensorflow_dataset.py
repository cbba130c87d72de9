# SPDX-License-Identifier: MIT
"""dlfs.tensorflow.dataset."""

import itertools

import dlfs
import dlfs.tensorflow
import pytest
import tensorflow as tf


def labels_of(batches):
    return [int(label) for _, labels in batches for label in labels.numpy()]


def loader_labels(loader):
    return [label for batch in loader for label in batch.labels.tolist()]


def test_batches_are_the_loaders_and_cardinality_is_known(train):
    options = {"batch_size": 64, "seed": 5, "rank": 1, "world_size": 2}
    dataset, loader = dlfs.tensorflow.dataset(train, **options), dlfs.Loader(train, **options)
    assert dataset.cardinality() == len(dataset) == 8
    for _ in range(2):
        for (samples, labels), batch in zip(dataset.prefetch(2), loader, strict=True):
            assert samples.numpy().tolist() == batch.tolist()
            assert labels.numpy().tolist() == batch.labels.tolist()


def test_tfrecord_samples_parse(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "data.tfrecord")) as writer:
        for number in range(50):
            feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[number, 0]))
            example = tf.train.Example(features=tf.train.Features(feature={"x": feature}))
            writer.write(example.SerializeToString())
    volume = dlfs.pack(tmp_path / "data.tfrecord", tmp_path / "v.img")
    spec = {"x": tf.io.FixedLenFeature([2], tf.int64)}
    parsed = dlfs.tensorflow.dataset(volume, 16).map(lambda x, _: tf.io.parse_example(x, spec))
    rows = [row for batch in parsed for row in batch["x"].numpy().tolist()]
    assert rows != sorted(rows) == [[number, 0] for number in range(50)]


def test_fields_make_a_dict(with_fields):
    ((samples, _),) = dlfs.tensorflow.dataset(with_fields, shuffle="none")
    assert samples["jpg"][19] == b"image 19"
    assert samples["txt"].numpy().tolist()[18:] == [b"text 18\0", b""]


def test_a_loader_sets_the_epoch_and_resumes(numbered):
    loader = dlfs.Loader(numbered, 100)
    loader.set_epoch(3)
    expected = loader_labels(loader)
    loader.set_epoch(3)
    before = loader_labels(itertools.islice(loader, 4))
    resumed = dlfs.Loader(numbered, 100)
    resumed.load_state_dict(loader.state_dict())
    rest = dlfs.tensorflow.dataset(resumed)
    assert len(rest) == 7
    assert before + labels_of(rest) == expected
    assert len(dlfs.tensorflow.dataset(resumed)) == 11
    with pytest.raises(TypeError, match="seed"):
        dlfs.tensorflow.dataset(loader, seed=1)


def test_keras_trains_on_a_new_order_each_epoch(numbered):
    seen = []

    class Recorder(tf.keras.Model):
        def call(self, inputs):
            return inputs

        def train_step(self, data):
            seen.extend(data[0][:, 0].numpy().tolist())
            return {}

    dataset = dlfs.tensorflow.dataset(numbered, 128)
    model = Recorder()
    model.compile(run_eagerly=True)
    decoded = dataset.map(lambda samples, labels: (tf.io.decode_raw(samples, tf.int64), labels))
    model.fit(decoded.prefetch(1), epochs=3, verbose=0, shuffle=False)
    epochs = [seen[start : start + 1003] for start in range(0, len(seen), 1003)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(1003))] * 3
    assert epochs[0] != epochs[1] != epochs[2]
