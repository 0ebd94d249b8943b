"""A container that is not given the job's GPUs."""

import re
from collections.abc import Iterator

from gputui.lint.body.reading import Body
from gputui.lint.shell.model import Starter
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said

_GIVES_GPUS = {
    **dict.fromkeys(("apptainer", "singularity"), ("nv", "rocm", "nvccli")),
    **dict.fromkeys(("docker", "podman", "podman-hpc"), ("gpus", "gpu", "runtime", "device", "privileged")),
}
_GPU_VARIABLES = {"APPTAINER_NV", "APPTAINER_ROCM", "SINGULARITY_NV", "SINGULARITY_ROCM"}
_AMD = r"(?i)rocm|\bamd\b|\bmi\d{2,3}|\blumi"
_NAMES_AN_IMAGE = re.compile(r"(?i)\$\w*(img|image|sif|container)(_?(path|file|name))?(/.*)?|.*\.si[fm]g?")


def container_without_gpu(body: Body) -> Iterator[Finding]:
    told = (*body.setting.variables, *(name for command in body.commands for name in command.assigned))
    if not body.resources.gpu or not _GPU_VARIABLES.isdisjoint(told):
        return
    containers = [found for step in body.main_steps if (found := step.command.started_by("container"))]
    if containers and all(map(_lacks_gpus, containers)):
        container = containers[0]
        is_apptainer = container.name in ("apptainer", "singularity")
        fact = Said("container-lacks-gpu", tool=container.name, option="--nv" if is_apptainer else "--gpus")
        is_probable = is_apptainer and _needs_nvidias_driver(body)
        yield Finding(Code.CONTAINER_WITHOUT_GPU, fact, container.line, downgrade_to_advice=not is_probable)


def _needs_nvidias_driver(body: Body) -> bool:
    """AMD's cards work without any option, and a script for another cluster may rely on that one's settings."""
    return body.is_for_this_cluster and not body.mentions(_AMD)


def _lacks_gpus(container: Starter) -> bool:
    options = _GIVES_GPUS.get(container.name)
    is_instance = any(image.text.startswith("instance://") for image in container.operands)
    if not options or container.has(*options) or is_instance:
        return False
    # A variable that is not known may hold options, unless its name says that it is the image.
    values = [option.value for option in container.options]
    unknown = [word for word in container.words if word.splits and word.text[0] != "-" and word not in values]
    if unknown:
        return unknown == list(container.operands) and bool(_NAMES_AN_IMAGE.fullmatch(unknown[0].text))
    return container.complete
