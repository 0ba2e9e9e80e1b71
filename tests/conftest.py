import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real files (counts/, formats/, ebmf/) that MCVOPT_TEST_DATA names."""
    folder = os.environ.get("MCVOPT_TEST_DATA")
    if not folder:
        pytest.skip("MCVOPT_TEST_DATA is not set")
    return Path(folder)
