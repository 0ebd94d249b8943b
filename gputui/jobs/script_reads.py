"""What a script, and the programs that it starts, take from outside: variables and files.

These patterns err on the side of too much, since they only decide what a retry records or doubts.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

PYTHON_ENVIRONMENT = ("VIRTUAL_ENV", "CONDA_PREFIX")
_MOST_LOGS, _DEEPEST_VARIABLE, _LONGEST_PATH = 50, 4, 1000
_NAME = r"([A-Za-z_]\w*)"
_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))#.*")
_SHELL_READS = re.compile(rf"(?:\$\{{?[#!]?|\bprintenv +){_NAME}")
_SHELL_SETS = re.compile(
    rf"""(?<![^\s;&|("'`]){_NAME}(?:\[[^\]\n]{{0,80}}\])?\+?=(?:"[^"\n]*"|[^\s;])*"""
    r"|\b(?:for|select|printf -v|getopts +\S+) +(\w+)"
    r"|\(\( *(\w+) *(?:=|\+\+)"
    r"|\b(?:read|mapfile|readarray)\b([^;<\n]*)"
)
_PROGRAM_READS = re.compile(
    rf"""(?:\benviron(?:\.get\(|\.setdefault\(|\[)|\bgetenv\(|\bENV(?:\[|, *))\s*["']{_NAME}["'](?!\] *=[^=])"""
)
_PROGRAM_FILE = re.compile(r"""(?<![\w./~${}+-])[\w./~${}+-]+\.(?:py|sh|bash|env|R|jl)\b""")
_LIST_FILE = re.compile(r"(?<![\w./+-])[\w./+-]+\.(?:txt|csv|tsv|list|lst)\b")
_MODULE = re.compile(r"(?<!\S)-m +([A-Za-z_][\w.]*)")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +\.*([\w.]*) +import +\(?\s*(\w+)|import +([\w.]+))")
_NEW_FOLDER = re.compile(r"""\b(?:cd|pushd) +["']?([^\s;&|"']+)""")
_LISTED_FOLDER = re.compile(r"(?<![\w./+-])([\w./+-]+)/[\w.+-]*\*")
_WRITTEN_AFRESH = re.compile(r"(?:(?<![>=-])>|\btee | -[oe] | --(?:output|error)[= ]) *([^\s;&|<>]+)")
_LOG_NAME = re.compile(r"\.(?:log|out|err|txt)$|(?:^|/)logs?\b")
_DIFFERS_IN_EACH_RUN = re.compile(r"JOB_?ID|\bdate\b|RANDOM|mktemp|\$\$|%\d*[jJA]|^/dev/")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
_PLAIN_SETTING = re.compile(rf"(?m)(?:^|[\s;]){_NAME}=([^\s;]{{1,200}})")
_ARITHMETIC = re.compile(r"\(\(([^()\n]{1,200})\)\)")
_NAME_IN_ARITHMETIC = re.compile(rf"(?<!\w){_NAME}(?![\w.'\"])")
_COUNTS_ITS_TASKS = re.compile(r"SLURM_ARRAY_TASK_(?:COUNT|MAX|MIN|STEP)")
# Slurm, a launcher, the shell, the login or a module sets these, and not the line that submits.
_ORDINARY = re.compile(
    r"(?:SLURMD?|PBS|PMIX?|OMPI|TORCHELASTIC|BASH|XDG|CONDA|MAMBA|JUPYTER|LMOD|LC)_\w+|EB(?:ROOT|VERSION)\w+|\w+_VISIBLE_DEVICES"
    r"|(?:LOCAL_|GROUP_|NODE_)?(?:RANK|WORLD_SIZE)|MASTER_(?:ADDR|PORT)|CUDA_(?:HOME|ROOT|PATH)|VIRTUAL_ENV"
    r"|(?:LD_LIBRARY_|LIBRARY_|PKG_CONFIG_|PYTHON|MODULE|MAN|C)?PATH|MODULESHOME|HOME|USER|LOGNAME|E?UID|HOST(?:NAME)?"
    r"|(?:OLD)?PWD|SHELL|TERM|LANG|TMP(?:DIR)?|SCRATCH|WORK|STORE|RANDOM|(?:EPOCH)?SECONDS|LINENO|PPID|BASHPID"
    r"|PIPESTATUS|OPTARG|OPTIND|IFS|REPLY|FUNCNAME|PS[14]|NF|NR|_"
)
# Libraries read these out of our sight.
_OF_LIBRARIES = re.compile(
    r"PYTHON(?:PATH|HASHSEED)|CUDA_LAUNCH_BLOCKING|CUBLAS_WORKSPACE_CONFIG"
    r"|(?:WANDB|MLFLOW|HF|TRANSFORMERS|ACCELERATE|VLLM|NCCL|(?:PY)?TORCH|JAX|XLA|TF|OMP|MKL)_\w+"
)
_SECRET = re.compile(r"(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS|(?:API|ACCESS)_?KEY)(?:$|_)", re.IGNORECASE)


class JobCode(NamedTuple):
    """The code that a job runs, as far as it lies in plain files, without its comments."""

    shell: str  # the script, with the shell files that it names
    programs: tuple[str, ...]  # those that it starts, and what they import
    shell_files: tuple[str, ...]  # their paths

    def mentions(self, word: str) -> bool:
        return any(word in text for text in (self.shell, *self.programs))

    @property
    def counts_its_tasks(self) -> bool:
        """Whether it reads the size of its array, and so would share out its work differently among fewer tasks."""
        return any(map(_COUNTS_ITS_TASKS.search, (self.shell, *self.programs)))

    @property
    def variables_read(self) -> set[str]:
        """The variables that it reads, but for those that Slurm, the shell or a module sets."""
        sums = _ARITHMETIC.findall(self.shell)
        names = {
            *_SHELL_READS.findall(self.shell),
            *(name for text in sums for name in _NAME_IN_ARITHMETIC.findall(text)),
            *(name for text in (self.shell, *self.programs) for name in _PROGRAM_READS.findall(text)),
        }
        return {name for name in names if not _ORDINARY.fullmatch(name)}


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def variables_to_record(code: JobCode, environment: Mapping[str, str]) -> dict[str, str | None]:
    """The variables that a retry will need, with None for one that is not set. A secret is recorded as empty."""
    names = {*code.variables_read, *PYTHON_ENVIRONMENT}
    names.update(name for name in environment if name.startswith("SBATCH_") or is_of_a_library(name))
    return {name: "" if name in environment and is_secret(name) else environment.get(name) for name in sorted(names)}


def variables_set(shell: str) -> set[str]:
    """The variables that it sets before it first reads them, so `MODEL=${MODEL:-small}` does not count."""
    first_read: dict[str, int] = {}
    for found in _SHELL_READS.finditer(shell):
        first_read.setdefault(found[1], found.start())
    return {
        name
        for found in _SHELL_SETS.finditer(shell)
        for name in found[found.lastindex or 0].split()
        if first_read.get(name, len(shell)) >= found.end()
    }


def most_runs(script: str) -> int | None:
    """How many runs a script that --checkpoint wrote allows itself."""
    return int(found[1]) if (found := re.search(r"\bgputui_runs=([0-9]{1,9})", script)) else None


def is_of_a_library(variable: str) -> bool:
    return _OF_LIBRARIES.fullmatch(variable) is not None


def is_secret(variable: str) -> bool:
    return _SECRET.search(variable) is not None


def chooses_its_python(shell: str) -> bool:
    """Whether it activates an environment or a container, whichever was active when it was submitted."""
    return (
        re.search(r"\b(?:activate|(?:conda|mamba|uv|pixi|poetry) run|shell-hook|apptainer|singularity)\b", shell)
        is not None
    )


def lists_its_tasks(shell: str) -> bool:
    """Whether a task's number picks its values from a list in the script, as in a sweep."""
    return re.search(r"\[[^\]\n]{0,40}SLURM_ARRAY_TASK_ID", shell) is not None


def lists_of_tasks(shell: str) -> list[str]:
    """The files and folders from which a task may pick its work, as in `sed -n "$SLURM_ARRAY_TASK_ID"p runs.txt`."""
    return [*_LIST_FILE.findall(shell), *_LISTED_FOLDER.findall(shell)] if "SLURM_ARRAY_TASK_ID" in shell else []


def files_started(shell: str) -> list[str]:
    """The names of the programs that it may start, as files or with `python -m`."""
    modules = [name.replace(".", "/") for name in _MODULE.findall(shell)]
    return [*_PROGRAM_FILE.findall(shell), *(module + end for module in modules for end in (".py", "/__main__.py"))]


def files_imported(python: str) -> list[str]:
    modules = [
        name for package, part, whole in _IMPORT.findall(python) for name in (package, f"{package}.{part}", whole)
    ]
    paths = filter(None, (name.strip(".").replace(".", "/") for name in modules))
    return [path + end for path in paths for end in (".py", "/__init__.py")]


def folders_entered(shell: str) -> list[str]:
    return _NEW_FOLDER.findall(shell)


def logs_written_afresh(shell: str, variables: Mapping[str, str]) -> list[str]:
    """The logs that the script's own commands overwrite in every run. A `*` stands for what is unknown of a name."""
    known = {**variables, **dict(_PLAIN_SETTING.findall(shell))}

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if _DIFFERS_IN_EACH_RUN.search(name):
            return name
        set_here = known.get(name, "")
        return (variables.get(name) if name in set_here else set_here) or found[3] or set_here or "*"

    names = []
    for name in list(dict.fromkeys(_WRITTEN_AFRESH.findall(shell)))[:_MOST_LOGS]:
        for _ in range(_DEEPEST_VARIABLE):
            name = _VARIABLE.sub(value, name[:_LONGEST_PATH])
        name = re.sub("[\"']", "", name)
        if _LOG_NAME.search(name) and not _DIFFERS_IN_EACH_RUN.search(name):
            names.append(name)
    return names
