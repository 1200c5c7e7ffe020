import pytest

from gibbsjax.kernels.support import blocks


@pytest.fixture
def small_cache(monkeypatch):
    """Blocks begin at 32,768 cells, so that a table of several takes little time to check."""
    monkeypatch.setattr(blocks, "CACHE_CELLS", 2**15)
    monkeypatch.setattr(blocks, "LEAST_BLOCK_CELLS", 2**15)
