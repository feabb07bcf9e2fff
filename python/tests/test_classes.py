import pickle
from pathlib import Path
from typing import Any

import pytest

import samplestore
from helpers import python
from samplestore._sources import Source

PETS = ["cat", "dog", "owl"]


def write(store: samplestore.Store, name: str, labels: list[Any], **options: Any) -> samplestore.Dataset:
    return store.write_dataset(name, ["text"] * len(labels), labels=labels, **options)


def whole(source: Source) -> samplestore.Batch:
    return source.read_rows(list(range(len(source))))


def ids(source: Source) -> dict[str, int]:
    batch = whole(source)
    return dict(zip(batch.labels, batch.class_ids.tolist(), strict=True))


def folder(root: Path, classes: list[str]) -> Path:
    for label in classes:
        (root / label).mkdir(parents=True)
        (root / label / "1.jpg").write_bytes(b"pixels")
    return root


@pytest.mark.parametrize("order", [("train", "val"), ("val", "train")])
def test_folders_agree_by_default(tmp_path: Path, order: tuple[str, str]) -> None:
    classes = {"train": PETS, "val": ["dog", "fox", "owl"]}
    with samplestore.open(tmp_path / "pets.db") as store:
        found = {name: ids(store.import_files(name, folder(tmp_path / name, classes[name]))) for name in order}
        both = found["train"] | found["val"]
        assert both == found["val"] | found["train"]
        assert sorted(both.values()) == [0, 1, 2, 3]
        mixture = samplestore.mix((store.dataset("val"), 1), (store.dataset("train"), 1))
        batch = next(iter(store.loader(mixture, 6, order="sequential")))
        assert batch.class_ids.tolist() == [both[label] for label in batch.labels]


def test_unrelated_numbers_are_left_alone(store: samplestore.Store) -> None:
    assert ids(store.dataset("train"))["1"] == 1
    assert ids(write(store, "sentiment", [1, 0])) == {"1": 0, "0": 1}


def test_given_classes(store: samplestore.Store, tmp_path: Path) -> None:
    assert ids(store.import_files("a", folder(tmp_path / "a", ["owl"]), classes=PETS)) == {"owl": 2}
    digits = write(store, "b", [7, 3], classes=range(10))
    assert (ids(digits), whole(digits).int_labels.tolist(), digits.stats.classes) == ({"7": 7, "3": 3}, [7, 3], 10)
    with store.create_dataset("c", classes=PETS) as writer:
        writer.append(b"", label="dog")
    assert ids(store.dataset("c")) == {"dog": 1}

    with pytest.raises(samplestore.InvalidError, match='row 1 has the label "fox"'):
        write(store, "bad", ["cat", "fox"], classes=PETS)
    for classes in ([], ["cat", "cat"], {"cat"}, {"cat": 0}, "cat"):
        with pytest.raises(samplestore.InvalidError):
            write(store, "bad", ["cat"], classes=classes)
    assert "bad" not in store


def test_two_stores_are_refused_until_they_agree(tmp_path: Path) -> None:
    with samplestore.open(tmp_path / "a.db") as first, samplestore.open(tmp_path / "b.db") as second:
        train = write(first, "train", PETS)
        batch = whole(write(second, "val", ["owl", "cat"]))
        assert ids(train) == {"cat": 0, "dog": 1, "owl": 2}
        for each in (batch, batch, pickle.loads(pickle.dumps(batch))):
            assert each.labels == ["owl", "cat"]
            with pytest.raises(samplestore.MismatchError, match=r'"cat" has class id 1 in dataset "val".*classes='):
                each.class_ids.tolist()
        assert ids(second.dataset("val", classes=train.classes)) == {"owl": 2, "cat": 0}

        unread = whole(first.dataset("train"))
    assert unread.class_ids.tolist() == [0, 1, 2]


def test_given_classes_may_differ_except_between_splits(store: samplestore.Store) -> None:
    assert ids(write(store, "pets_train", PETS, classes=PETS))["owl"] == 2
    assert ids(write(store, "birds", ["owl"], classes=["owl", "cat"]))["owl"] == 0
    with pytest.raises(samplestore.MismatchError, match="pets_train"):
        ids(write(store, "pets_val", ["owl"], classes=["cat", "owl"]))


def test_ids_that_a_worker_reads_count(tmp_path: Path) -> None:
    with samplestore.open(tmp_path / "a.db") as first, samplestore.open(tmp_path / "b.db") as second:
        train, val = write(first, "train", PETS), write(second, "val", PETS[::-1])
        code = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])).class_ids.tolist())"
        assert python(code, pickle.dumps(whole(train)).hex()).communicate()[0] == "[0, 1, 2]\n"
        with pytest.raises(samplestore.MismatchError):
            ids(val)
