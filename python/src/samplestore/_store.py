"""Stores."""

import functools
import itertools
import logging
import os
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, overload

import numpy.typing as npt

from samplestore import _array, _arrow, _copies, _reservoir, orders
from samplestore._checkpoint import Blob, Checkpoint, PendingCheckpoint, blob_pieces, frozen_pieces, reference
from samplestore._copies import StrPath, absolute
from samplestore._errors import InvalidError
from samplestore._loader import Loader
from samplestore._position import place_of
from samplestore._ranks import Ranks
from samplestore._schema import Schema, infer_schema, is_block, schema_to_json, tensor_schema
from samplestore._server import Handle, Inputs, Progress
from samplestore._session import Session
from samplestore._sources import Dataset, Key, Source, same_server, spell_classes
from samplestore._stream import Stream
from samplestore._writer import DatasetWriter, check_many

Paths = StrPath | Iterable[StrPath]
Blobs = Mapping[str, Blob] | None
Shape = int | tuple[int, ...]


class Object(NamedTuple):
    name: str
    kind: str
    """One of dataset, array, reservoir and loader."""


Objects = list[Object]
Checkpoints = list[Checkpoint]


def open(  # noqa: A001
    path: StrPath,
    read_only: bool = False,
    *,
    must_exist: bool = False,
    keep: int | None = None,
    lock_timeout: float = 0.9,
) -> Store:
    """Opens the store at path, creating it unless read_only or must_exist. Use it as a context manager.

    keep sets how many checkpoints without a name are kept, or -1 for all. The store remembers it, and a new
    one keeps 5. lock_timeout is how many seconds to wait for another process before LockedError.
    """
    if keep == 0:
        raise InvalidError("keep cannot be 0; give at least 1, or -1 for all")
    path, lock_timeout = absolute(path), max(lock_timeout, 1e-6)  # to the library, 0 is its default
    return Store(
        path,
        Session(path=path, read_only=read_only, must_exist=must_exist, keep=keep, lock_timeout=lock_timeout),
    )


class Store:
    """An open store file. It is closed, at the latest, once nothing from it is held or the program ends."""

    def __init__(self, path: str, session: Session) -> None:
        self.path, self._session = path, session
        self._nameless: weakref.WeakSet[Loader] = weakref.WeakSet()
        weakref.finalize(self, session.dispose)

    def __repr__(self) -> str:
        return f"<samplestore.Store {self.path!r}>"

    def __reduce__(self) -> Any:
        raise TypeError("a store cannot be pickled; its datasets, loaders, reservoirs and arrays can")

    def __enter__(self) -> Store:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._session.close(quietly=kind is not None)

    @property
    def _handle(self) -> Handle:
        return self._session.handle(self)

    def close(self) -> None:
        """Saves the run state and releases the file. Batches stay valid. A second close does nothing.

        If it cannot save, as on a full disk, the store stays open: close it again, or abort.
        """
        self._session.close()

    def abort(self) -> None:
        """Releases the file without saving the run state, which stays as it was last saved."""
        self._session.abort()

    @property
    def keep(self) -> int:
        """How many checkpoints without a name the store keeps, or -1 for all."""
        return int(self._handle.call("keep"))

    def flush(self) -> None:
        """Saves the run state, without making a checkpoint."""
        self._session.run("flush")

    def list(self) -> Objects:
        """Returns the datasets, arrays and reservoirs by name, and then the loaders."""
        return [Object(*entry) for entry in self._handle.call("list")]

    def __contains__(self, name: str) -> bool:
        return bool(self._handle.call("contains", name=name))

    def remove(self, name: str, *, force: bool = False, loader: bool = False) -> None:
        """Removes a dataset, array, reservoir or loader. A dataset that checkpoints read needs force.

        loader says that the loader is meant, although another object has its name too.
        """
        if self._handle.call("remove", name=name, force=force, loader=loader):
            self._session.end_cursor(name, "removed")

    def dataset(self, name: str, *, classes: Iterable[Key] | None = None) -> Dataset:
        """Opens a dataset. With classes, this handle's class ids are the places in that list."""
        about = self._handle.call("dataset", name=name, classes=spell_classes(classes))
        return Dataset(self._handle.adopt(about["handle"]), about, name)

    def import_files(
        self,
        name: str,
        paths: Paths,
        *,
        key: str = "",
        label: str = "",
        data: str = "",
        samples: str = "",
        format: str = "",
        dtype: npt.DTypeLike | None = None,
        keys: Paths = (),
        labels: Paths = (),
        classes: Iterable[Key] | None = None,
        encoding: str = "",
        separator: str = "",
        header_line: int = 0,
        no_header: bool = False,
        columns: Sequence[str] | None = None,
        no_quotes: bool = False,
        skip_ids: bool = False,
        append: bool = False,
        in_place: bool = False,
        chunk_size: int = 0,
        progress: Progress = None,
    ) -> Dataset:
        """Imports files as `storectl import` does, all or nothing. Each option is that command's flag.

        key, label, data and samples name fields. progress is told the bytes read, and their total.
        classes has the label of each class id, such as train.classes, and any other label is refused.
        """
        if len(separator.encode()) > 1:
            raise InvalidError(f"the separator must be one ASCII character, and not {separator!r}")
        options = {
            "Format": format, "Key": key, "Label": label, "Data": data, "Samples": samples,
            "DType": "" if dtype is None else str(tensor_schema(dtype, ()).dtype),
            "Keys": _all_absolute(keys) or None, "Labels": _all_absolute(labels) or None,
            "Encoding": encoding, "Separator": ord(separator or "\0"), "HeaderLine": header_line,
            "NoHeader": no_header, "Columns": columns, "NoQuotes": no_quotes, "SkipIDs": skip_ids,
            "Append": append, "InPlace": in_place, "ChunkSize": chunk_size, "Classes": spell_classes(classes),
        }  # fmt: skip
        result = self._handle.watch("import", progress, name=name, paths=_all_absolute(paths), options=options)
        for note in result.get("notes", ()):
            warnings.warn(note, stacklevel=2)
        return self.dataset(name)

    def write_dataset(
        self,
        name: str,
        data: Iterable[Any],
        *,
        keys: Iterable[Key] | None = None,
        labels: Iterable[Key | None] | None = None,
        samples: Iterable[int] | None = None,
        classes: Iterable[Key] | None = None,
        chunk_size: int = 0,
    ) -> Dataset:
        """Stores the rows of an array, or an iterable of bytes, strings, dicts or arrays, all or nothing.

        The schema is that of the first element. create_dataset lets you state it. classes is as in import_files.
        """
        check_many(data)
        rest = iter(data)
        first = list(itertools.islice(rest, 1))
        if not first:
            raise InvalidError("there is no data to tell the schema from; create_dataset makes an empty dataset")
        with self._create(name, infer_schema(data, first[0]), chunk_size, classes) as writer:
            whole = data if is_block(data) else itertools.chain(first, rest)
            writer.extend(whole, keys=keys, labels=labels, samples=samples)
        return self.dataset(name)

    def create_dataset(
        self,
        name: str,
        *,
        format: Literal["bytes", "text", "jsonl"] | None = None,
        dtype: npt.DTypeLike | None = None,
        shape: Shape | None = None,
        classes: Iterable[Key] | None = None,
        chunk_size: int = 0,
    ) -> DatasetWriter:
        """Starts a dataset of bytes, of another format, or of tensors: by default lists of any length."""
        if dtype is None and shape is None:
            return self._create(name, Schema(format or "bytes"), chunk_size, classes)
        if dtype is None or format is not None:
            raise InvalidError("give a format, or a dtype with or without a shape")
        return self._create(name, tensor_schema(dtype, -1 if shape is None else shape), chunk_size, classes)

    def append_dataset(self, name: str) -> DatasetWriter:
        """Starts adding to a dataset. Handles that are already open keep the rows that they had."""
        schema = self.dataset(name).schema
        return DatasetWriter(self._handle.adopt(self._handle.call("create_dataset", name=name, append=True)), schema)

    def _create(self, name: str, schema: Schema, chunk_size: int, classes: Iterable[Key] | None) -> DatasetWriter:
        options = {"schema": schema_to_json(schema), "chunk_size": chunk_size, "classes": spell_classes(classes)}
        number = self._handle.call("create_dataset", name=name, **options)
        return DatasetWriter(self._handle.adopt(number), schema)

    def loader(
        self,
        source: str | Source,
        batch: int = 0,
        *,
        seed: int = 0,
        order: orders.Order | str | Sequence[orders.Order | str] = "shuffle",
        name: str | None = None,
        epochs: int | None = None,
        last: Literal["short", "drop", "pad"] = "short",
        max_samples: int = 0,
        group_by_length: bool = False,
        rank: int | None = None,
        world: int | None = None,
        restart: bool = False,
    ) -> Loader:
        """Returns a loader of a dataset in this store, or of any open store's dataset, subset or mixture.

        batch is the size of a batch over all ranks together; rank and world come from torch.distributed,
        the framework or the launcher, as each loop starts.
        A loader with a name continues from the position saved under it, unless restart, and checkpoints
        keep that position. Without epochs, each loop over the loader ends with the epoch. With it one
        loop runs until that many are done, or for ever with 0.
        """
        source = self.dataset(source) if isinstance(source, str) else source
        if not isinstance(source, Source):
            raise InvalidError(f"a loader reads a dataset, a subset or a mixture, and not {source!r}")
        same_server(self._handle, source._handle)
        ranks = Ranks(rank, world)
        links, tables = orders._to_json(order)
        spec = {
            "order": links, "batch": batch, "seed": seed, "epochs": epochs, "last": last,
            "max_samples": max_samples, "group_by_length": group_by_length,
        }  # fmt: skip
        inputs = {link: _arrow.number_pieces(table, table.dtype) for link, table in tables.items()}
        bind = functools.partial(
            self._handle.send, "loader", _arrow.NO_BODY, inputs, name=name, source=source._handle.number, spec=spec,
            tables={link: len(table) for link, table in tables.items()}, **ranks.guess()._asdict(), restart=restart,
        )  # fmt: skip
        about = (self._session.restart(name, bind) if name and restart else bind()).result
        cursor = self._session.cursor(name, place_of(about["state"]["position"]))
        stream = Stream(self._handle.adopt(about["handle"]), about, source, seed, epochs)
        loader = Loader(stream, cursor, name, ranks)
        if name is None:
            self._nameless.add(loader)
        return loader

    def reservoir(
        self,
        name: str,
        capacity: int = 0,
        *,
        seed: int = 0,
        stream: int = 0,
        policy: Literal["uniform", "newest"] | None = None,
        dtype: npt.DTypeLike | None = None,
        shape: Shape = (),
    ) -> _reservoir.Reservoir:
        """Opens a reservoir, and creates it if it is missing and a capacity is given.

        Its samples are bytes, or arrays of a dtype, which may have fields, and a shape, where -1 is any
        length. With only a name it opens an existing one as it is. Other options raise MismatchError.
        """
        if dtype is None and shape != ():
            raise InvalidError("a shape needs a dtype")
        codec = "" if dtype is None else _reservoir.codec_of(tensor_schema(dtype, shape))
        about = self._handle.call(
            "reservoir", name=name, codec=codec, capacity=capacity, seed=seed, stream=stream, policy=policy
        )
        return _reservoir.Reservoir(self._handle.adopt(about["handle"]), name, _reservoir.schema_of(about["codec"]))

    def merge_reservoirs(
        self,
        name: str,
        inputs: Iterable[_reservoir.Reservoir | str],
        capacity: int = 0,
        *,
        seed: int = 0,
        stream: int = 0,
    ) -> _reservoir.Reservoir:
        """Makes a reservoir that is a uniform sample of all that the inputs, of any open stores, have seen.

        A name stands for this store's reservoir. Each input needs a seed or stream of its own. The capacity is by
        default the smallest input's.
        """
        handles = [(self.reservoir(each) if isinstance(each, str) else each)._handle for each in inputs]
        same_server(self._handle, *handles)
        numbers = [handle.number for handle in handles]
        self._handle.call("merge", name=name, inputs=numbers, capacity=capacity, seed=seed, stream=stream)
        return self.reservoir(name)

    def write_array(
        self, name: str, values: npt.ArrayLike, *, bins: int | None = None, edges: npt.ArrayLike | None = None
    ) -> _array.Array:
        """Stores integers. With bins or edges it stores the bin of each number, where NaN is missing."""
        _array.write_array(self._handle, name, values, bins, edges)
        return self.array(name)

    def array(self, name: str, *, bins: int | None = None) -> _array.Array:
        """Opens an array. If bins is given, one that was binned with another limit raises MismatchError."""
        about = self._handle.send("array", name=name, bins=bins)
        return _array.Array(self._handle.adopt(about.result["handle"]), name, about)

    @overload
    def checkpoint(
        self, step: int = 0, blobs: Blobs = None, *, name: str = "", background: Literal[False] = False
    ) -> Checkpoint: ...

    @overload
    def checkpoint(
        self, step: int = 0, blobs: Blobs = None, *, name: str = "", background: Literal[True]
    ) -> PendingCheckpoint: ...

    def checkpoint(
        self, step: int = 0, blobs: Blobs = None, *, name: str = "", background: bool = False
    ) -> Checkpoint | PendingCheckpoint:
        """Keeps every named loader's position and every reservoir, with the blobs, all or nothing.

        It is durable when it returns. A name keeps it out of retention. In the background it returns once it has
        copied the blobs. The next call that saves or resumes waits for it, and raises a failure that was not seen.
        """
        if not isinstance(blobs, Mapping | None):
            raise InvalidError('each blob needs a name, as in {"model": blob}')
        self._session.await_checkpoint()  # so that no more than one copy is held
        pieces_of = frozen_pieces if background else blob_pieces
        pieces = {key: pieces_of(key, blob) for key, blob in (blobs or {}).items()}
        pending = self._begin_checkpoint(step, pieces, name, background)
        return pending if background else pending.result()

    def _begin_checkpoint(self, step: int, blobs: Inputs, name: str, background: bool) -> PendingCheckpoint:
        for loader in list(self._nameless):
            if loader.position.step or loader._shifts.have_read_on():
                raise InvalidError(
                    f"the checkpoint would lack the position of the loader of {loader.source!r}, which has no name; "
                    'give it one, as in name="main", or name="" if it need not be saved'
                )
        inputs = {f"blob {key}": pieces for key, pieces in blobs.items()}
        outcome = self._session.checkpoint(self, inputs, background, step=step, name=name, blobs=list(blobs))
        return PendingCheckpoint(outcome, self._handle)

    def resume(self, *, ahead: bool = False) -> Checkpoint:
        """Undoes the training that followed the newest checkpoint, and returns that. Open handles follow.

        What was prepared before the call stays: fills, merges, resizes and restarts. A fill on top of such training
        raises MismatchError, unless ahead keeps both. Samples that are undone are logged, and see set_aside.
        A store that has no checkpoint gets one of its present state, at step 0 with no blobs.
        """
        checkpoint = self._checkpoint(self._session.restore("resume_ahead" if ahead else "resume"))
        aside = checkpoint.set_aside
        if aside and aside.samples:
            logging.getLogger("samplestore").warning(
                "%s resumes at step %d; the samples that its reservoirs were offered since, %s, are set aside as "
                "checkpoint %d", self.path, checkpoint.step, aside.samples, aside.checkpoint,
            )  # fmt: skip
        return checkpoint

    def rollback(self, checkpoint: Checkpoint | int | str) -> Checkpoint:
        """Appends a copy of a checkpoint, given also by id or name, resumes from the copy and returns it."""
        return self._checkpoint(self._session.restore("rollback", checkpoint=reference(checkpoint)))

    def checkpoints(self) -> Checkpoints:
        """Returns the kept checkpoints, oldest first."""
        return [self._checkpoint(about) for about in self._handle.call("checkpoints")]

    def remove_checkpoint(self, checkpoint: Checkpoint | int | str) -> None:
        self._handle.call("remove_checkpoint", checkpoint=reference(checkpoint))

    def push(
        self,
        url: StrPath,
        *,
        prune: bool = False,
        force: bool = False,
        resend: bool = False,
        endpoint_url: str = "",
        profile: str = "",
        progress: Progress = None,
    ) -> _copies.Transfer:
        """Makes s3://BUCKET/PREFIX, or a folder, a copy of the store as it was last saved. See `storectl push`.

        It waits for a checkpoint in the background, and may run in a thread while training goes on.
        If the remote has other work, it raises ConflictError.
        """
        self._session.await_copyable("push")
        remote = _copies.remote(url, endpoint_url, profile)
        return _copies.transfer(self._handle.watch("push", progress, **remote, prune=prune, force=force, resend=resend))

    def backup(self, path: StrPath, *, progress: Progress = None) -> None:
        """Copies the store as it was last saved to a new file, which appears whole or not at all.

        It waits for a checkpoint in the background.
        """
        self._session.await_copyable("back up")
        self._handle.watch("backup", progress, path=absolute(path))

    def _checkpoint(self, about: dict[str, Any]) -> Checkpoint:
        return Checkpoint(self._handle.adopt(about["handle"]), about)


def _all_absolute(paths: Paths) -> list[str]:
    return [absolute(paths)] if isinstance(paths, str | os.PathLike) else [absolute(path) for path in paths]
