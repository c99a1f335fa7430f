import numpy as np
import pandas as pd
import pytest

from mixdisc.data.groups import varies_within


@pytest.mark.parametrize("kind", [float, "Int64", "string", "category", object])
def test_a_blank_is_a_value_like_any_other(kind):
    column = pd.Series([None, None, 2, 2], dtype=object).astype(kind).array
    assert not varies_within(column, [np.array([5, 5, 900, 900])])
    assert varies_within(column, [np.array([5, 900, 900, 7])])
    assert varies_within(column, [])
    assert not varies_within(column[:2], [])
