"""Writes a batch script in plain bash. Its own names begin with gputui_, so that none is one of the user's."""

import os
import re
from collections.abc import Sequence

from gputui.model.choices import EDITOR_NAME
from gputui.model.errors import InputError
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.model.script_options import SCRIPT_OPTIONS, Project, ScriptOptions
from gputui.model.site import Site
from gputui.scripts.editor import as_helpers, hold_for_editor
from gputui.scripts.environments import set_up
from gputui.scripts.launchers import ScriptContext, check_layout, count_run, on_each_node, run_program, uses_srun
from gputui.scripts.notebook import notebook
from gputui.scripts.quoting import indented, quote
from gputui.scripts.serving import announce_port
from gputui.scripts.sweep import array_for, pick_values
from gputui.scripts.vendors import VENDORS, Vendor, monitor_log
from gputui.syntax.options import belongs_elsewhere
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import spell_directive
from gputui.verdict.layout import layout_of

WARNING_SECONDS = 120
_EXCLUDES = {"editor": ("jupyter", "port", "apptainer", "checkpoint", "nsys"), "port": ("jupyter", "sweeps")}
_VARIABLE = re.compile(r"\$(\{[A-Za-z_]\w*\}|[A-Za-z_]\w*)", re.ASCII)


def options_for(options: ScriptOptions, request: Request, release: Release | None) -> Request:
    """Adds the options of sbatch's that the script relies on, where the user has not set them."""
    needed: dict[str, str | None] = {}
    if options.sweeps:
        request = request.edited({"array": array_for(options.sweeps, request)})
    if options.editor:
        needed["job-name"] = EDITOR_NAME
    if options.checkpoint:
        minutes = parse_resources(request, release).minutes
        seconds = min(WARNING_SECONDS, minutes * 30) if minutes else WARNING_SECONDS
        needed |= {"signal": f"B:USR1@{seconds}", "requeue": "", "open-mode": "append"}
    if "array" in request:
        needed["output"] = "slurm-%A_%a.out"
        request = request.edited(_logs_for_each_task(request))
    return request.edited({name: value for name, value in needed.items() if name not in request})


def _logs_for_each_task(request: Request) -> dict[str, str | None]:
    """New names for the logs that all of an array's tasks would write to."""
    changes: dict[str, str | None] = {}
    for name in ("output", "error"):
        path = request.get(name) or "/dev/null"
        if path != "/dev/null" and "%a" not in path and "%j" not in path:
            stem, ending = os.path.splitext(path)
            changes[name] = f"{stem}-%a{ending}"
    return changes


def batch_script(
    request: Request,
    options: ScriptOptions,
    site: Site,
    vendor: Vendor,
    release: Release | None,
    projects: Sequence[Project] = (),
) -> str:
    """Writes the script. Each paragraph is empty unless an option asks for it. `projects` are those that they name."""
    _check_combination(request, options)
    resources = parse_resources(request, release)
    job = ScriptContext(
        options._replace(modules=tuple(dict.fromkeys((*site.modules, *options.modules)))),
        request.program,
        layout_of(resources._replace(exclusive=None)),
        has_cpus_per_task=bool(resources.cpus_per_task),
        on_one_node=resources.max_nodes == 1,
        vendor=vendor,
        array="array" in request,
        scratch=site.scratch,
        login_host=site.login_host,
    )
    check_layout(job)
    if options.checkpoint and not (request.get("signal") or "").upper().startswith(("B:USR1", "B:SIGUSR1")):
        raise InputError("--checkpoint relies on --signal=B:USR1@SECONDS; change your --signal, or leave it out")
    names = [name for name in request.options if not belongs_elsewhere(name, "sbatch")]
    paragraphs = [
        ["#!/bin/bash", *(f"#SBATCH {spell_directive(name, request.options[name])}" for name in names)],
        ["set -eo pipefail", *set_up(job.options, projects), *as_helpers(job)],
        count_run(job),
        pick_values(options.sweeps),
        _check_gpus(job),
        _stage(job),
        _monitor(job),
        notebook(job),
        announce_port(job),
        hold_for_editor(job),
        run_program(job),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _check_combination(request: Request, options: ScriptOptions) -> None:
    if not request.program and not options.is_session:
        raise InputError("a script needs a program to run, such as `python train.py`")
    if options.editor and request.program:
        raise InputError("--editor takes no program. Submit the program alone: `gputui connect` enters any running job")
    if options.editor and "array" in request:
        raise InputError("--editor does not go with --array or --sweep: an editor works in one job")
    for name, others in _EXCLUDES.items():
        if getattr(options, name) and (other := next((other for other in others if getattr(options, other)), None)):
            raise InputError(f"{SCRIPT_OPTIONS[name].flag} does not go with {SCRIPT_OPTIONS[other].flag}")


def _check_gpus(job: ScriptContext) -> list[str]:
    if not job.options.check_gpus:
        return []
    vendor = job.vendor
    # A site may set only its own maker's variable, or none, and a card's name need not tell the maker.
    variables = dict.fromkeys(maker.variable for maker in (vendor, *VENDORS))
    first_set = "".join(f"${{{name}-" for name in variables) + "$SLURM_JOB_GPUS" + "}" * len(variables)
    tools = " ".join(listing.split()[0] for listing in vendor.listings)
    tool_fails = f"command -v {tools} >/dev/null && {' && '.join(f'! {listing}' for listing in vendor.listings)}"
    return [
        f"if [[ -z {first_set} ]] ||",
        f"    {{ [[ ${vendor.variable} ]] && {tool_fails}; }}; then",
        '    echo "No GPU is visible on $(hostname); run gputui doctor there" >&2',
        "    exit 1",
        "fi",
    ]


def _scratch(job: ScriptContext) -> str:
    """The node's scratch folder, as a word for bash. Variables in it expand, as in /lscratch/$SLURM_JOB_ID."""
    if not job.scratch:
        return '"${TMPDIR:-/tmp}"'
    texts_and_names = _VARIABLE.split(job.scratch)
    return "".join(
        f'"${{{part.strip("{}")}:?is not set, and the site stages data there}}"' if at % 2 else part and quote(part)
        for at, part in enumerate(texts_and_names)
    )


def _stage(job: ScriptContext) -> list[str]:
    if not job.options.stage:
        return []
    names = [
        f"gputui_source={quote(job.options.stage)}",
        f'readonly gputui_stage={_scratch(job)}"/job-$SLURM_JOB_ID-$RANDOM$RANDOM"',
        'export DATA_DIR="$gputui_stage/data"',
    ]
    parent = ['mkdir -p "${gputui_stage%/*}"'] if _VARIABLE.search(job.scratch) else []
    copy = [
        """trap 'trap "" TERM; chmod -R u+w "$gputui_stage"; rm -rf "$gputui_stage"' EXIT""",
        'gputui_need=$(du -skL -- "$gputui_source" | cut -f1)',
        """gputui_room=$(df -Pk "$gputui_stage" | awk 'NR == 2 {print $4}')""",
        "if ((gputui_need > gputui_room)); then",
        '    echo "$gputui_source needs $gputui_need KiB, and $gputui_stage has $gputui_room" >&2',
        "    exit 1",
        "fi",
        'cp -RL -- "$gputui_source" "$DATA_DIR"',
    ]
    if job.on_one_node or not uses_srun(job):
        comment = "# Copy the data to this node's own disk, and remove the copy however the job ends."
        return [comment, *names, *parent, 'mkdir -m 700 "$gputui_stage"', *copy]
    keepers = on_each_node('bash -c "$(declare -f gputui_keep); gputui_keep"', "--kill-on-bad-exit=1")
    return [
        "# On each node a keeper copies the data to the local disk, and removes the copy however the job ends.",
        *names,
        "# shellcheck disable=SC2317,SC2329 # srun calls it",
        "gputui_keep() {",
        "    set -eo pipefail",
        """    trap 'trap "" TERM; exit 1' TERM""",
        *indented(parent),
        '    if [[ -O $gputui_stage ]] || ! mkdir -m 700 "$gputui_stage"; then',
        "        [[ -O $gputui_stage ]] # a disk that the nodes share, where another keeper does the work",
        "    else",
        *(f"        {line}" for line in copy),
        "    fi",
        "    echo ready",
        "    read -r _ || true",
        "}",
        "coproc gputui_keepers {",
        "    export gputui_source gputui_stage",
        *indented(keepers),
        "}",
        "# shellcheck disable=SC2034",
        "gputui_keepers_pid=$! gputui_to_keepers=${gputui_keepers[1]}",
        """trap 'exec {gputui_to_keepers}>&-; wait "$gputui_keepers_pid" || true' EXIT""",
        'for _ in $(seq "$SLURM_JOB_NUM_NODES"); do read -r _ <&"${gputui_keepers[0]}"; done',
    ]


def _monitor(job: ScriptContext) -> list[str]:
    if not job.options.monitor:
        return []
    return [
        "# GPU load and memory on this node, for `gputui review`. It ends with the job.",
        # Without cgroups Slurm would leave the sampler running. So it ends of a broken pipe.
        f"{job.vendor.sampler} | while IFS= read -r gputui_line && [[ -d /proc/$$ ]]; do",
        """    printf '%s\\n' "$gputui_line\"""",
        f'done >>"{monitor_log("$SLURM_JOB_ID")}" &',
    ]
