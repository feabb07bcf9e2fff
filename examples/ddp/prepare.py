"""Writes a store for train.py, of random points around ten centres: prepare.py STORE."""

import sys

import numpy as np

import samplestore

POINTS, DIMENSIONS, CLASSES = 4098, 16, 10


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    random = np.random.default_rng(7)
    centres = random.normal(size=(CLASSES, DIMENSIONS))
    labels = random.integers(CLASSES, size=POINTS)
    points = random.normal(centres[labels]).astype(np.float32)
    with samplestore.open(sys.argv[1]) as store:
        print(store.write_dataset("train", points, labels=labels))


if __name__ == "__main__":
    main()
