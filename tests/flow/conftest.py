from tests.cli.conftest import slurm  # noqa: F401
from tests.sites.conftest import plugin  # noqa: F401
