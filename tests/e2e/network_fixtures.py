"""The fixtures that the network tests share."""
import pytest
from lab import Lab
from servers import Site


@pytest.fixture
def lab(box):
    (box.root / "lab").mkdir()
    made = Lab(box.root / "lab")
    yield made
    made.close()


@pytest.fixture
def site(lab):
    return Site(lab)
