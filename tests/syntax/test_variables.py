import pytest

from gputui.syntax.options import Dialect, inherited_options
from gputui.syntax.source import CommandLine, read_source


@pytest.mark.parametrize(
    ("tool", "environment", "options"),
    [
        ("sbatch", {"SBATCH_SIGNAL": "USR2@9", "SBATCH_EXPORT": "NONE"}, {"signal": "USR2@9", "export": "NONE"}),
        ("sbatch", {"SBATCH_NO_REQUEUE": "1", "SBATCH_OPEN_MODE": "t"}, {"no-requeue": "", "open-mode": "t"}),
        ("sbatch", {"SBATCH_REQUEUE": "yes", "SBATCH_WAIT": "0"}, {"requeue": ""}),
        ("sbatch", {"SLURM_PARTITION": "a", "SALLOC_QOS": "b"}, {}),
        ("salloc", {"SALLOC_SIGNAL": "USR1", "SALLOC_JOB_NAME": "x"}, {"signal": "USR1"}),
        ("srun", {"SLURM_PARTITION": "a", "SLURM_ACCOUNT": "b"}, {"partition": "a", "account": "b"}),
        ("srun", {"SLURM_QOS": "c", "SBATCH_GRES": "gpu:1"}, {"qos": "c"}),
    ],
)
def test_each_command_reads_its_own_variables(tool, environment, options):
    assert read_source("line", CommandLine(tool, []), None, environment, Dialect((22, 5))).request.options == options


def test_a_release_ignores_the_variable_of_an_option_that_it_lacks():
    assert inherited_options("sbatch", {"SBATCH_TRES_PER_TASK": "cpu=2"}, (22, 5)) == {}
