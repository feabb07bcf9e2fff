"""Sequences as the dicts that collators take."""

from typing import Any

import numpy as np

from samplestore._schema import ANY_LENGTH, Schema

type Example = dict[str, Any]


def as_examples(schema: Schema, data: Any) -> list[Example]:
    """Returns new dicts, which the caller may change."""
    if not _holds_tokens(schema):
        return list(map(_example, data))
    if schema.shape == ANY_LENGTH:
        return [{"input_ids": tokens.astype(np.int64)} for tokens in data]
    return [{"input_ids": tokens} for tokens in data.astype(np.int64)]


def _holds_tokens(schema: Schema) -> bool:
    """Lists of integers are, but for bytes of one length, which are more often pixels."""
    if schema.dtype is None or schema.dtype.kind not in "iu" or len(schema.shape) != 1:
        return False
    return schema.shape == ANY_LENGTH or schema.dtype.itemsize > 1


def _example(value: Any) -> Example:
    if isinstance(value, dict):
        return dict(value)
    return {"text" if isinstance(value, str) else "data": value}


def add_labels(examples: list[Example], labels: list[str], numbers: list[int]) -> None:
    """A record's own field "label" stays, unless it is the text that the label was taken from."""
    for example, label, number in zip(examples, labels, numbers, strict=True):
        if example.get("label", label) == label:
            example["label"] = number
