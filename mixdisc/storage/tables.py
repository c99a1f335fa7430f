"""pandas objects as Arrow streams, beside what Arrow would not give back as it was.

That is labels, which need not be text or distinct; the levels of a categorical; and columns of
Python objects, which may mix text with numbers.
"""

from __future__ import annotations

import io
from collections.abc import Hashable
from contextlib import suppress
from functools import cache
from typing import TypeAlias, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from mixdisc.engine.arrays import Array
from mixdisc.errors import StorageError
from mixdisc.storage.arrays import LONGEST_LIST, PLAIN_KINDS
from mixdisc.storage.plain import Builders

Column: TypeAlias = pd.Series | pd.Index
Values: TypeAlias = "Array | pd.Series | pd.api.extensions.ExtensionArray"
# What pandas holds text as, unless told: objects before version 3.
_TEXT = pd.Index(["text"]).dtype


class Columns(TypedDict):
    """The stream names each column by its pandas type. The rest go by a column's position."""

    arrow: Array
    levels: dict[int, tuple[pd.Index, bool]]  # the stream holds the codes
    objects: dict[int, list[object]]  # these are not in the stream


def _is_text(column: Column) -> bool:
    """Whether every value is text that UTF-8 can spell, which a file's name need not be."""
    try:
        "".join(column.tolist()).encode()
    except (TypeError, UnicodeEncodeError):
        return False
    return len(column) > 0


def _is_plain(kind: pa.DataType) -> bool:
    """Whether each value takes room in the stream, and needs no class to be read."""
    is_text = kind in (pa.string(), pa.large_string())
    return is_text or (pa.types.is_primitive(kind) and kind != pa.null())


def _in_arrow(values: Values) -> pa.Array | pa.ChunkedArray:
    with suppress(pa.ArrowException, TypeError):
        column = pa.array(values)
        if _is_plain(column.type):
            return column
    raise StorageError(f"A column of {values.dtype} cannot be saved. Make it numbers or text.")


def _columns_apart(columns: list[Column]) -> Columns:
    streamed, levels, objects = [], {}, {}
    for number, column in enumerate(columns):
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            streamed.append(column.array.codes)
            levels[number] = (dtype.categories, dtype.ordered)
        elif dtype.name == "object" and not _is_text(column):
            objects[number] = column.tolist()
        else:
            streamed.append(column.to_numpy() if isinstance(dtype, np.dtype) else column.array)
    table = pa.table(list(map(_in_arrow, streamed)), names=[each.dtype.name for each in streamed])
    # Arrow's own buffer would take several times the table's size as it grows.
    sink = io.BytesIO()
    # Uncompressed, so that the limit on a file's arrays holds for its tables too.
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return {"arrow": np.frombuffer(sink.getvalue(), np.uint8), "levels": levels, "objects": objects}


@cache
def _dtype(name: str) -> np.dtype | pd.api.extensions.ExtensionDtype:
    return _TEXT if name == "str" else pd.api.types.pandas_dtype(name)


def _in_pandas(column: pa.ChunkedArray, name: str) -> Values:
    if not _is_plain(column.type):
        raise ValueError(f"a column of {column.type}")
    column.validate(full=True)
    dtype = _dtype(name)
    if not isinstance(dtype, np.dtype):
        return dtype.__from_arrow__(column)
    if dtype.kind not in f"O{PLAIN_KINDS}":
        raise ValueError(f"a column of {dtype}")
    values = column.to_numpy().astype(dtype)
    # pandas would take a bare array of text for its own type of text.
    return pd.Series(values, dtype=object) if dtype.kind == "O" else values


def _columns(stored: Columns) -> list[Values]:
    table = pa.ipc.open_stream(pa.py_buffer(stored["arrow"])).read_all()
    columns = list(map(_in_pandas, table.columns, table.schema.names))
    for number, values in stored["objects"].items():
        columns.insert(number, pd.Series(values, dtype=object))
    for number, (categories, ordered) in stored["levels"].items():
        columns[number] = pd.Categorical.from_codes(columns[number], categories, ordered)
    return columns


def taken_apart(value: pd.DataFrame | Column) -> tuple[str, dict[str, object]]:
    """The key of its builder, and the builder's arguments."""
    if isinstance(value, pd.DataFrame):
        columns = _columns_apart([column for _, column in value.items()])
        return "table", {"names": value.columns, "index": value.index, "columns": columns}
    if isinstance(value, pd.Series):
        columns = _columns_apart([value])
        return "series", {"name": value.name, "index": value.index, "columns": columns}
    if isinstance(value, pd.RangeIndex):
        return "range", {"name": value.name, "span": [value.start, value.stop, value.step]}
    # Column names and short lists of levels stay readable, and are quicker without a stream.
    if len(value) <= LONGEST_LIST and value.dtype == _TEXT and _is_text(value):
        return "labels", {"name": value.name, "labels": value.tolist()}
    columns = _columns_apart([value.get_level_values(level) for level in range(value.nlevels)])
    return "index", {"names": list(value.names), "columns": columns}


def _index(names: list[Hashable], columns: Columns) -> pd.Index:
    levels = _columns(columns)
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], dtype=levels[0].dtype, name=names[0])


def _table(names: pd.Index, index: pd.Index, columns: Columns) -> pd.DataFrame:
    table = pd.DataFrame(dict(enumerate(_columns(columns))), pd.RangeIndex(len(index)), copy=False)
    table.index, table.columns = index, names
    return table


def _series(name: Hashable, index: pd.Index, columns: Columns) -> pd.Series:
    return pd.Series(*_columns(columns)).set_axis(index).rename(name)


BUILDERS: Builders = {
    "range": lambda name, span: pd.RangeIndex(*span, name=name),
    "labels": lambda name, labels: pd.Index(labels, name=name),
    "index": _index,
    "series": _series,
    "table": _table,
}
