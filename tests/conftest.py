import gc
import os
import re

import pytest
from hypothesis import settings

from demur import EnsembleClassifier, ICMClassifier, ICMRegressor
from tests.postgres import postgres  # noqa: F401
from tests.samples import loans, prices, waves
from tests.servers import in_process, upload

# A developer's own service, database or key must never be what a test acts on.
for name in [name for name in os.environ if re.match("DEMUR_(?!TEST_)", name)]:
    del os.environ[name]

# At Python's default, a fifth of the tests' time goes to searching the libraries for garbage.
gc.set_threshold(50_000)

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def loan_model():
    """It has few members, because hundreds of tests upload it."""
    return ICMClassifier(n_members=16, random_state=0).fit(*loans()).model_


@pytest.fixture(scope="session")
def price_model():
    return ICMRegressor(random_state=0).fit(*prices()).model_


@pytest.fixture(scope="session")
def wave_model():
    return ICMClassifier(signal=True, n_members=12, random_state=0).fit(*waves()).model_


@pytest.fixture(scope="session")
def extra_model():
    """A single ensemble, to add to `loan_model`."""
    return EnsembleClassifier(hidden=(16,), random_state=1).fit(*loans(seed=1)).model_


@pytest.fixture
def client(tmp_path, loan_model):
    """The service in this process, with the admin key, and `loan_model` live as "loans"."""
    with in_process(tmp_path) as client:
        upload(client, "loans", loan_model)
        yield client
