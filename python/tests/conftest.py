from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def wave():
    random = np.random.default_rng(0)
    a, b = random.uniform(0, 3, (2, 120))
    return pd.DataFrame({"a": a, "b": b, "y": np.sin(a) + 0.5 * b + random.normal(0, 0.02, 120)})
