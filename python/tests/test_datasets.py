import json
import os
import pickle
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import samplestore
from helpers import ROWS, storectl
from samplestore import Store

DTYPES = ["bool", "int8", "uint16", ">i4", "uint64", "float16", "float32", "float64", "complex64"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (0,)])
def test_tensors_come_back_as_written(store: Store, dtype: str, shape: tuple[int, ...]) -> None:
    data = np.asfortranarray(np.random.default_rng(1).integers(0, 100, (7, *shape)).astype(dtype))
    batch = store.write_dataset("d", data).read_rows([6, 0, 6])
    np.testing.assert_array_equal(batch.data, data[[6, 0, 6]])
    assert batch.data.dtype == data.dtype.newbyteorder("=")
    assert batch.data.flags.writeable
    assert batch.data.flags.aligned
    assert (batch.keys, batch.labels) == (["6", "0", "6"], ["", "", ""])


@pytest.mark.parametrize(
    "data",
    [[b"a", b"", b"\0\xff"], [b"ab", b"cd"], [b"", b""], ["naïve", "two\nlines", ""], [{"a": [1, None]}, {"é": "x"}]],
)
def test_other_values_come_back_as_written(store: Store, data: list[Any]) -> None:
    dataset = store.write_dataset("d", iter(data))
    assert [sequence.data for sequence in dataset] == data
    assert dataset.read_rows([]).data == []


def test_lists_keep_their_lengths_as_samples(store: Store) -> None:
    lists = [np.arange(n, dtype=np.uint16) for n in (3, 0, 5)]
    batch = store.write_dataset("d", lists).read_rows([2, 1, 0])
    assert [values.tolist() for values in batch.data] == [[0, 1, 2, 3, 4], [], [0, 1, 2]]
    assert (batch.data[0].dtype, batch.samples.tolist()) == (np.uint16, [5, 1, 3])


def test_reading_by_key(store: Store) -> None:
    train = store.dataset("train")
    one = train.get("k7")
    assert (one.key, one.data.tolist(), one.label, one.samples) == ("k7", [7, -7], "2", 1)
    batch = train.read_keys(["k9", "k3"])
    assert (batch.rows.tolist(), batch.labels, batch.int_labels.tolist()) == ([9, 3], ["4", "3"], [4, 3])
    assert [train.classes[i] for i in batch.class_ids] == batch.labels
    assert "k49" in train
    assert "k50" not in train
    with pytest.raises(samplestore.NotFoundError, match="k50"):
        train.read_keys(["k1", "k50"])
    with pytest.raises(samplestore.InvalidError):
        train.read_keys("k1")
    with pytest.raises(samplestore.InvalidError):
        train.read_rows(np.ones(ROWS, bool))


@pytest.mark.parametrize("slot_size", [8 << 20, 64 << 20])
def test_data_larger_than_a_piece_or_a_slot(path: Path, monkeypatch: pytest.MonkeyPatch, slot_size: int) -> None:
    monkeypatch.setattr("samplestore._connection._slot_size", lambda: slot_size)
    monkeypatch.setattr("samplestore._server._child", None)  # whose connections have other slots
    data = np.arange(4 * (2**20 + 1), dtype=np.int64).reshape(4, -1)
    with samplestore.open(path) as store:
        dataset = store.write_dataset("big", data, labels=range(4))
        np.testing.assert_array_equal(dataset.at(3).data, data[3])
        for batch in [dataset.read_rows(range(4)), *store.loader(dataset, 3, epochs=2)]:
            np.testing.assert_array_equal(batch.data, data[batch.int_labels])


def test_results_that_are_held_keep_their_memory(store: Store) -> None:
    data = np.random.default_rng(0).integers(0, 256, (30, 200_000), np.uint8)
    dataset = store.write_dataset("d", data)
    held = [dataset.at(row).data for row in range(30)]
    assert sum(map(len, store.loader(dataset, 1, epochs=3))) == 90
    np.testing.assert_array_equal(held, data)


def test_keys_and_labels_of_every_kind(store: Store) -> None:
    names = ["é", "日本", "plain", "x" * 1000]
    for number, (given, spelt) in enumerate(
        [
            (names, names),
            (np.array(names), names),
            (iter([1, "b", np.int8(-3), 4.0]), ["1", "b", "-3", "4"]),
            (np.array([-9, 8, 7, 2**63 - 1]), ["-9", "8", "7", str(2**63 - 1)]),
            (np.array([9, 8, 7, 2**64 - 1], np.uint64), ["9", "8", "7", str(2**64 - 1)]),
        ]
    ):
        dataset = store.write_dataset(f"d{number}", [b"", b"b", b"cc", b"d"], keys=given, labels=spelt)
        batch = dataset.read_keys(spelt)
        assert (batch.keys, batch.labels, batch.data) == (spelt, spelt, [b"", b"b", b"cc", b"d"])
        assert dataset.get(spelt[0]) == (spelt[0], b"", spelt[0], 1)


def test_integer_labels_beside_others(store: Store) -> None:
    for name, other in {"unlabelled": None, "text": "cat"}.items():
        dataset = store.write_dataset(name, [b"a", b"b", b"c"], labels=[7, other, -2])
        assert dataset.read_rows([2, 0]).int_labels.tolist() == [-2, 7]
        with pytest.raises(samplestore.InvalidError, match="not an integer"):
            _ = dataset.read_rows([0, 1]).int_labels


def test_a_writer_is_all_or_nothing(store: Store) -> None:
    def write_and_fail() -> None:
        with store.create_dataset("d") as writer:
            writer.extend([b"x"] * 20_000)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write_and_fail()
    with pytest.raises(samplestore.ExistsError, match="twice"):
        store.write_dataset("d", [b"1", b"2"], keys=["twice", "twice"])
    store.create_dataset("d").append(b"dropped with its writer")
    assert "d" not in store
    with store.create_dataset("d", format="text") as writer:
        writer.append("one", key=1, label="cat", samples=3)
    with store.append_dataset("d") as writer:
        writer.append("two", key="b")
    assert [(s.key, s.data, s.label, s.samples) for s in store.dataset("d")] == [
        ("1", "one", "cat", 3),
        ("b", "two", "", 1),
    ]


def test_a_writer_that_failed_cannot_pass_for_committed(store: Store) -> None:
    def swallow_an_error() -> None:
        with store.create_dataset("d") as writer, pytest.raises(samplestore.InvalidError):
            writer.extend([b"a", "not bytes"])

    with pytest.raises(samplestore.ClosedError):
        swallow_an_error()


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros((3, 2)), {"labels": [1, 2]}, "fewer labels"),
        ([b"a"], {"keys": ["a", "b"]}, "more keys"),
        ([b"a"], {"labels": [0.5]}, "0.5"),
        ([b"a"], {"keys": ["\ud800"]}, "UTF-8"),
        ([b"a", "b"], {}, "sequence 1"),
        ([[1], [0.5]], {}, "0.5 does not fit"),
        ([np.zeros((2, 2)), np.zeros((2, 3))], {}, "shape"),
        ([{"a": float("nan")}], {}, "jsonl"),
        ([object()], {}, "object"),
        (np.zeros(2, "i4,f4"), {}, "a dataset holds"),
        ([(np.zeros(3), 1)], {}, "not one array"),
        ("text", {}, "not a str"),
        ([], {}, "no data"),
    ],
)
def test_bad_data_is_refused(store: Store, data: Any, options: dict[str, Any], cause: str) -> None:
    with pytest.raises(samplestore.InvalidError, match=cause):
        store.write_dataset("d", data, **options)
    assert "d" not in store


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 256), ("uint16", -1), ("int8", np.nan), ("float16", 1e9)])
def test_no_value_is_changed_to_fit(store: Store, dtype: str, value: float) -> None:
    with pytest.raises(samplestore.InvalidError):
        store.create_dataset("d", dtype=dtype).append([value])


def test_a_pickled_batch_has_only_its_own(store: Store) -> None:
    for name, data in {"fixed": np.eye(640, 64), "text": [f"t{i}" * 99 for i in range(640)]}.items():
        store.write_dataset(name, data, labels=range(640))
        for batch in store.loader(name, 10):
            pickled = pickle.dumps(batch)
            copy = pickle.loads(pickled)
            assert len(pickled) < 8_000
            np.testing.assert_array_equal(copy.data, batch.data)
            assert (copy.keys, copy.labels, copy.step) == (batch.keys, batch.labels, batch.step)


def test_import_gives_each_format_its_value(store: Store, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)  # after the server has started
    Path("a.jsonl").write_text('{"id": 5, "y": "up", "ids": [1, 2]}\n')
    Path("a.csv").write_text('Sales\n\nid;note\n1;"a;b"\n2;c\n')
    Path("a.txt").write_bytes(b"caf\xe9\r\n")
    Path("7.cls").write_text("3")
    Path("7.png").write_bytes(b"\x89PNG")
    with tarfile.open("a.tar", "w") as tar:
        tar.add("7.cls")
        tar.add("7.png")
    np.save("a.npy", np.eye(2, dtype=np.float32))
    np.save("y.npy", [4, 9])

    told: list[tuple[int, int]] = []
    whole = store.import_files("j", "a.jsonl", key="id", label="y", progress=lambda *p: told.append(p)).get(5)
    assert (whole.data, whole.label) == ({"id": 5, "y": "up", "ids": [1, 2]}, "up")
    assert told[-1] == (Path("a.jsonl").stat().st_size,) * 2
    tokens = store.import_files("t", [Path("a.jsonl")], data="ids", dtype=np.uint16).at(0).data
    assert (tokens.tolist(), tokens.dtype) == ([1, 2], np.uint16)
    with pytest.warns(UserWarning, match="a.csv"):
        assert store.import_files("c", "a.csv", key="id").get(1).data == {"id": "1", "note": "a;b"}
    assert store.import_files("l", "a.txt", encoding="windows-1252").at(0).data == "café"
    assert store.import_files("w", "a.tar", label="cls").get("7").data == {"cls": b"3", "png": b"\x89PNG"}
    batch = store.import_files("n", "a.npy", labels="y.npy").read_rows([1, 0])
    assert (batch.data.tolist(), batch.int_labels.tolist()) == ([[0, 1], [1, 0]], [9, 4])


def test_a_failed_import_names_the_place(store: Store, tmp_path: Path) -> None:
    (tmp_path / "bad.jsonl").write_text('{"a": 1}\n{"a": \n')
    with pytest.raises(samplestore.InvalidError, match=r"bad\.jsonl.*2"):
        store.import_files("d", tmp_path / "bad.jsonl")
    with pytest.raises(samplestore.InvalidError, match="missing"):
        store.import_files("d", tmp_path / "missing.jsonl")
    assert "d" not in store


def test_an_interrupted_import_adds_nothing(store: Store, tmp_path: Path) -> None:
    def interrupt(*_: int) -> None:
        raise KeyboardInterrupt

    (tmp_path / "a.txt").write_text("a line\n" * 5_000_000)
    with pytest.raises(KeyboardInterrupt):
        store.import_files("d", tmp_path / "a.txt", progress=interrupt)
    store.import_files("later", tmp_path / "a.txt")
    assert "d" not in store


def test_numpy_values_stand_for_plain_ones(store: Store) -> None:
    one = store.write_dataset("d", [{"a": np.arange(2)}], keys=np.array(["k"]), labels=np.array([3.0])).get("k")
    assert (one.data, one.label) == ({"a": [0, 1]}, "3")


def test_a_public_file(store: Store) -> None:
    if "SAMPLESTORE_DATA" not in os.environ:
        pytest.skip("SAMPLESTORE_DATA is not set")
    file = Path(os.environ["SAMPLESTORE_DATA"], "jsonl/slurp_test.jsonl")
    store.import_files("slurp", file, key="slurp_id", label="intent")
    read = {s.key: (s.label, s.data) for batch in store.loader("slurp", 64) for s in batch}
    records = map(json.loads, file.read_text().splitlines())
    assert read == {str(record["slurp_id"]): (record["intent"], record) for record in records}


def test_storectl_reads_what_python_wrote(path: Path) -> None:
    assert json.loads(storectl("get", path, "train", "k3", "--json"))["data"] == [3, -3]


def test_subsets_and_splits(store: Store) -> None:
    train = store.dataset("train")
    assert [s.key for s in train.subset(rows=range(10), labels=[1])] == ["k1", "k6"]
    assert [s.key for s in train.subset(rows=np.array([8, 2]))] == ["k2", "k8"]
    assert len(train.subset(rows=[])) == len(train.subset(labels=[])) == 0
    sides = [{s.key for s in side} for side in train.split(0.3, seed=1)]
    assert 0 < len(sides[1]) < len(sides[0])
    assert len(sides[0] | sides[1]) == len(sides[0]) + len(sides[1]) == ROWS


@pytest.mark.parametrize(
    "values", [np.arange(700_000) % 1000 - 5, np.array([0, 2**64 - 1], np.uint64), np.array([True, False]), []]
)
def test_arrays(store: Store, values: Any) -> None:
    array = store.write_array("a", values)
    np.testing.assert_array_equal(np.asarray(array), values)
    for index in slice(1, None), slice(None, None, -3), slice(5, 2), slice(200_000, 400_001):
        np.testing.assert_array_equal(array[index], values[index])
    assert list(array) == list(values)
    if len(values):
        assert (array[-1], array[[1, 0]].tolist()) == (values[-1], [values[1], values[0]])
    with pytest.raises(IndexError):
        array[len(values)]


def test_binned_arrays(store: Store) -> None:
    values = np.random.default_rng(0).normal(size=1000)
    training = store.write_array("training", values, bins=15)
    assert training.edges is not None
    np.testing.assert_array_equal(training[:], np.searchsorted(training.edges, values))
    assert store.write_array("held out", [-99, np.nan], edges=training.edges)[:].tolist() == [0, 15]
    with pytest.raises(samplestore.MismatchError):
        store.array("training", bins=255)
    with pytest.raises(samplestore.InvalidError, match="bins"):
        store.write_array("floats", values)


def test_masked_values_do_not_pass_for_data(store: Store) -> None:
    masked = np.ma.masked_equal([1, -999, 3], -999)
    for write in (
        lambda: store.write_dataset("d", masked),
        lambda: store.write_dataset("d", [masked]),
        lambda: store.write_dataset("d", np.arange(3), labels=masked),
        lambda: store.write_array("d", masked, bins=4),
    ):
        with pytest.raises(samplestore.InvalidError, match="masked"):
            write()
    assert store.write_array("d", masked[::2])[:].tolist() == [1, 3]


def test_a_huge_row_does_not_count_from_the_end(store: Store) -> None:
    with pytest.raises(samplestore.InvalidError, match="as large as"):
        store.write_array("d", [1, 2])[np.array([2**64 - 1], np.uint64)]
