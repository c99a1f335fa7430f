"""Writing tables that open rightly in a spreadsheet, and never leave half a file."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from mixdisc.data.files.paths import files_among, is_among
from mixdisc.errors import StorageError

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_FORMULA = re.compile(rf"(?!{_NUMBER}\Z)(?:[\t\r]|\s*[=+\-@])")


def _guarded(values: Iterable[object]) -> list[str]:
    return [f"'{text}" if _FORMULA.match(text) else text for text in map(str, values)]


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """The table with an apostrophe before any text that a spreadsheet would run as a formula."""
    columns = [
        values.array
        if pd.api.types.is_numeric_dtype(values)
        else np.array(_guarded(np.where(values.array.isna(), "", values.to_numpy(object))), object)
        for _, values in table.items()
    ]
    safe = pd.DataFrame(dict(enumerate(columns)), table.index)
    return safe.set_axis(_guarded(table.columns), axis=1)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """The table as CSV without its index, in UTF-8 with the mark by which Excel knows it."""
    # With this line ending a carriage return inside a cell is quoted on every Python.
    text = str(spreadsheet_safe(table).to_csv(index=False, lineterminator="\r\n"))
    return text.encode("utf-8-sig")


def protect_inputs(target: Path, sources: Iterable[object]) -> None:
    """Refuse to write over a file that one of these sources names."""
    if is_among(files_among(sources), target):
        raise StorageError(f"{target} is one of the files being read. Give another name.")


def write_bytes(content: bytes, path: str | os.PathLike[str]) -> Path:
    """Write a file whole or not at all, making its folder if need be."""
    target = Path(path)
    draft = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(
            f"{target} cannot be written ({error.strerror}). Close it if another program has it "
            "open, or choose another place."
        ) from error
    return target


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> Path:
    """Write a table so that Excel opens it rightly and runs none of its text.

    Example:

        >>> data = md.read_choices("data/mcq27.csv", subject="id", instrument="mcq27", items="MCQ")
        >>> path = md.write_csv(md.score(data), "scores.csv")
    """
    if not isinstance(table, pd.DataFrame) or not isinstance(path, str | os.PathLike):
        raise StorageError("Give a table and then the file, as in write_csv(score(data), 'a.csv').")
    return write_bytes(csv_bytes(table), Path(path).expanduser())
