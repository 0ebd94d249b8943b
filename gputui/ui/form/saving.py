"""Saving the request on the screen as a preset."""

from gputui.host import presets
from gputui.model.errors import InputError
from gputui.ui.form.draft import Draft


class FailingRequestError(InputError):
    """The request can never start, or has an error."""


def replaces_preset(draft: Draft, name: str) -> bool:
    """Whether saving would lose another request. One that cannot be read is kept anyway."""
    try:
        return not draft.build.assessment.fails and presets.load_preset(name) != draft.as_preset()
    except InputError:
        return False


def save_preset(draft: Draft, name: str) -> None:
    """A request that cannot run must not replace one that can."""
    path = presets.preset_path(name)
    if draft.build.assessment.fails:
        raise FailingRequestError(f"The preset {name} was not saved, because this request fails. F1 tells why.")
    presets.save(path, draft.as_preset())
