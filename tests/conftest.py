import logging

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_code_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECURRA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def caplog(caplog, monkeypatch):
    """The command line keeps the project's log to itself, and an earlier test may have run it."""
    monkeypatch.setattr(logging.getLogger("recurra"), "propagate", True)
    return caplog
