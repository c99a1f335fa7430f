import os
from pathlib import Path

import pytest
from hypothesis import settings

# The workers fill the cores already, so threads of their own would only compete.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real studies and reference results, named by MIXDISC_SHARED."""
    folder = os.environ.get("MIXDISC_SHARED")
    if not folder:
        pytest.skip("MIXDISC_SHARED is not set")
    return Path(folder)
