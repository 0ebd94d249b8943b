"""gputui port: another cluster's script, rewritten for this one."""

import sys

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.verdicts import show_assessment
from gputui.flow.inputs import login_node_for, script_input
from gputui.flow.load import load
from gputui.flow.port import port
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.report import as_json
from gputui.syntax.source import CommandLine
from gputui.syntax.text import decode

_ADVICE_THAT_BEARS = (
    Code.MISSING_FILE,
    Code.MISSING_MODULE,
    Code.SITE_NOTICE,
    Code.UNDECLARED_GPUS,
    Code.FEW_CPUS,
    Code.UNLIKE_CARDS,
)


def run(args: CliArgs) -> int:
    paths = args.words if args.words == ["-"] else args.arguments(most=1)
    if not paths:
        raise InputError("name the script to port")
    given = script_input(paths[0], CommandLine("sbatch", paths))
    reading = load(args.origin, args.batch)
    found = port(given, reading, login_node_for(reading))
    assessment, text = found.assessment, decode(found.script, given.name)
    if "--json" in args.flags:
        output.show_json(as_json.of_assessment(assessment, found.changes) | {"script": text})
        return int(assessment.fails)
    if found.has_place and sys.stdout.isatty():
        output.show_exact(text)
    elif found.has_place:
        sys.stdout.buffer.write(found.script)
    sys.stdout.flush()
    told = {cause.code for cause in assessment.verdict.causes}
    findings = [
        finding
        for finding in assessment.findings
        if finding.code not in told and (finding.severity != "advice" or finding.code in _ADVICE_THAT_BEARS)
    ]
    for change in found.changes:
        if change.code == Code.PORTED:
            output.tell(f"port: {change.message!s}")
    output.findings((change for change in found.changes if change.code != Code.PORTED), sys.stderr)
    output.findings(findings, sys.stderr, "new script")
    show_assessment(assessment, sys.stderr)
    return int(assessment.fails)
