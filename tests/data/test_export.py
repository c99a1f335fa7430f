from pathlib import Path

import pandas as pd
import pytest

from mixdisc.data import write_csv
from mixdisc.errors import StorageError


def test_text_stays_text(tmp_path):
    ids = ["=1+1", "+a", "-a", "@a", " =1", "a\r=1", "007", "-5", "Zoë", "<script>"]
    table = pd.DataFrame({"subject": ids, "=group": pd.Categorical(ids), "k": -1.5})
    path = write_csv(table, tmp_path / "new" / "t.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    back = pd.read_csv(path, dtype=str)
    expected = ["'" + text for text in ids[:5]] + ids[5:]
    assert back["subject"].tolist() == back["'=group"].tolist() == expected
    assert set(back["k"]) == {"-1.5"}


def test_a_failed_write_keeps_the_earlier_file(tmp_path, monkeypatch):
    path = write_csv(pd.DataFrame({"k": [1]}), tmp_path / "t.csv")

    def locked(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(StorageError, match="Close it"):
        write_csv(pd.DataFrame({"k": [2]}), path)
    assert pd.read_csv(path)["k"].tolist() == [1]
    assert list(tmp_path.iterdir()) == [path]
