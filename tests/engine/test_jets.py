"""Derivatives that large arrays get by a quicker way than small ones."""

import numpy as np
import pytest
from scipy import special

from mixdisc.engine.kernel.jets import LARGE, Jet, log_gamma


@pytest.mark.parametrize("size", [5, LARGE])
def test_log_gamma_bends_as_the_trigamma_function(size):
    points = np.geomspace(1e-6, 1e6, size)
    found = log_gamma(Jet.input(points, 0)).second[0, 0]
    assert found == pytest.approx(special.polygamma(1, points), rel=1e-6, abs=0)
