import pytest

from tests.cli.conftest import slurm  # noqa: F401
from tests.flow.far_cluster import FarCluster
from tests.sites.conftest import plugin  # noqa: F401


@pytest.fixture
def far(fake, tmp_path):
    return FarCluster(tmp_path, fake)
