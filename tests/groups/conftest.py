import pytest

from tests.groups.world import World


@pytest.fixture
def world():
    return World()
