import json

import numpy as np
import pytest
from golden import CASES, STORED, trace
from numpy.testing import assert_allclose


@pytest.mark.parametrize("case", CASES)
def test_a_method_follows_its_stored_trace(case):
    found, stored = np.array(trace(case)), np.array(json.loads(STORED.read_text())[case])
    assert found.shape == stored.shape
    assert_allclose(found[:, 0], stored[:, 0], rtol=1e-8)
    assert_allclose(found[:, 1], stored[:, 1], rtol=1e-12)
    # CG's residual can hover at its tolerance, and round-off then decides a few of its steps.
    assert_allclose(found[:, 2], stored[:, 2], rtol=0.025)
