"""The lines that set up a job's software: modules, conda, a venv, and a uv or pixi project."""

from collections.abc import Sequence

from gputui.model.script_options import Project, ScriptOptions
from gputui.scripts.commands import UNBUFFERED
from gputui.scripts.quoting import quote

_ONE_AT_A_TIME = "# It was not installed when this was written. That needs the network, and flock lets one job do it."


def set_up(options: ScriptOptions, projects: Sequence[Project]) -> list[str]:
    lines = [f"module load {' '.join(map(quote, options.modules))}"] if options.modules else []
    if options.conda:
        lines += ['eval "$(conda shell.bash hook)"', f"conda activate {quote(options.conda)}"]
    for project in projects:
        lines += _uv(project) if project.tool == "uv" else _pixi(project)
    if options.venv:
        lines += _activate(quote(options.venv.rstrip("/") + "/bin/activate"))
    return [*lines, f"{UNBUFFERED} APPTAINERENV_PYTHONUNBUFFERED=1" if options.apptainer else UNBUFFERED]


def _activate(script: str) -> list[str]:
    return ["# shellcheck source=/dev/null", f"source -- {script}"]


def _locked(project: Project) -> str:
    return f"flock {quote(project.manifest)} {quote(project.command or project.tool)}"


def _uv(project: Project) -> list[str]:
    if project.is_installed:
        comment = "# The uv project's environment, as `uv run --no-sync` has it: nothing is fetched or changed."
        return [comment, *_activate(quote(f"{project.prefix}/bin/activate"))]
    ask = f"{_locked(project)} run --project {quote(project.folder)} printenv VIRTUAL_ENV"
    about = "# The environment that `uv run` makes."
    return [about, _ONE_AT_A_TIME, f"gputui_venv=$({ask})", *_activate('"$gputui_venv/bin/activate"')]


def _pixi(project: Project) -> list[str]:
    if project.is_installed and not project.command:
        return [
            "# The pixi project's environment. Without pixi, its manifest's own [activation] is left out.",
            f"export CONDA_PREFIX={quote(project.prefix)}",
            'export PATH="$CONDA_PREFIX/bin:$PATH"',
            'for gputui_hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do',
            "    # shellcheck source=/dev/null",
            '    if [[ -f $gputui_hook ]]; then source -- "$gputui_hook"; fi',
            "done",
        ]
    about, pixi = ["# The environment that `pixi run` makes.", _ONE_AT_A_TIME], _locked(project)
    if project.is_installed:  # as variables, since an older pixi would refuse the flags
        about = ["# The pixi project's environment, as `pixi run --as-is` has it: nothing is fetched or changed."]
        pixi = f"PIXI_FROZEN=true PIXI_NO_INSTALL=true {quote(project.command)}"
    return [
        *about,
        f"gputui_hook=$({pixi} shell-hook --shell bash \\",
        f"    --manifest-path {quote(project.manifest)} --environment {quote(project.name)})",
        'eval "$gputui_hook"',
    ]
