"""The peers of the ingest suite: PEER EXTENSION FOLDER FILE...

It prints a line when it is ready, starts when standard input closes, and prints
the number of records once they are on disk.

datasets runs a process for each file; it builds no index of the keys. pyarrow
parses on two threads, and LMDB takes each key with its label and text, sorted
beforehand so that it can append, in one transaction.
"""

import os
import sys
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import datasets
import lmdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

THREADS = 2


def into_datasets(extension: str, folder: str, files: list[str]) -> int:
    builder = {"jsonl": "json", "csv": "csv"}[extension]
    data = datasets.load_dataset(builder, data_files=files, cache_dir=folder, num_proc=THREADS, split="train")
    for path in Path(folder).rglob("*.arrow"):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    return len(data)


def into_lmdb(extension: str, folder: str, files: list[str]) -> int:
    if extension == "jsonl":
        tables = [pyarrow.json.read_json(file) for file in files]
    else:
        options = pyarrow.csv.ParseOptions(newlines_in_values=True)
        tables = [pyarrow.csv.read_csv(file, parse_options=options) for file in files]
    table = pa.concat_tables(tables).sort_by("id")
    with lmdb.open(folder, map_size=1 << 36) as env:
        with env.begin(write=True) as transaction:
            cursor = transaction.cursor()
            for batch in table.to_batches(1 << 16):
                keys = batch["id"].cast(pa.binary())
                values = pc.binary_join_element_wise(batch["label"], batch["text"], "\t").cast(pa.binary())
                pairs = zip(keys.to_numpy(zero_copy_only=False), values.to_numpy(zero_copy_only=False), strict=True)
                cursor.putmulti(pairs, append=True)
        return int(env.stat()["entries"])


def main() -> None:
    peer, extension, folder, *files = sys.argv[1:]
    pa.set_cpu_count(THREADS)
    datasets.disable_progress_bars()
    print("ready", flush=True)
    sys.stdin.read()
    print({"datasets": into_datasets, "lmdb": into_lmdb}[peer](extension, folder, files), flush=True)


if __name__ == "__main__":
    main()
