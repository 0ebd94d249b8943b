"""What a draft runs: a shell, a notebook, a program or a sweep. Going from one to another and back loses nothing."""

from dataclasses import replace
from typing import get_args

from gputui.flow.offers import Offers, notebook_options, program_options
from gputui.model.choices import ScriptOptions, UserChoices
from gputui.ui.form.draft import Draft, Run, run_of

_FIELDS_OF_A_RUN = ("program", "sweep", "copies", "runs", "stage", "modules", "venv", "conda", "apptainer")


def runs_for(draft: Draft) -> tuple[Run, ...]:
    """An opened script is submitted, or lends its options to a shell."""
    return ("shell", "program") if draft.opened else get_args(Run)


def running(draft: Draft, run: Run, offers: Offers) -> Draft:
    if run == draft.run or run not in runs_for(draft):
        return draft
    set_aside = {**draft.set_aside, draft.run: draft.choices}
    if draft.run == "sweep":  # the two share their program and its surroundings
        set_aside["program"] = draft.choices
    program: tuple[str, ...] = ()
    options = None
    if draft.opened:
        program = draft.choices.request.program
    elif run == "notebook":
        earlier = set_aside.get("notebook")
        program, options = (
            (earlier.request.program, earlier.script_options) if earlier else ((), notebook_options(offers))
        )
    elif run != "shell":
        earlier, swept = set_aside.get("program"), set_aside.get("sweep")
        program = earlier.request.program if earlier else ()
        sweeps = _options_of(swept).sweeps if run == "sweep" else ()
        options = ((earlier and earlier.script_options) or program_options(offers))._replace(sweeps=sweeps)
    request = replace(draft.choices.request, program=program, tool="salloc" if run == "shell" else "sbatch")
    return _as(
        replace(draft, set_aside=set_aside), run, replace(draft.choices, request=request, script_options=options)
    )


def with_other_tool(draft: Draft) -> Draft:
    """salloc for sbatch, or the reverse, with the same program."""
    is_batch = draft.choices.request.tool == "sbatch"
    request = replace(draft.choices.request, tool="salloc" if is_batch else "sbatch")
    choices = replace(draft.choices, request=request, script_options=None)
    return _as(replace(draft, set_aside={**draft.set_aside, draft.run: draft.choices}), run_of(choices), choices)


def _as(draft: Draft, run: Run, choices: UserChoices) -> Draft:
    errors = {key: message for key, message in draft.errors.items() if key not in _FIELDS_OF_A_RUN}
    return replace(draft, run=run, errors=errors).becoming(choices).retexted()


def _options_of(choices: UserChoices | None) -> ScriptOptions:
    return (choices and choices.script_options) or ScriptOptions()
