"""What stops sbatch before it reads any option: a file's encoding, its line ends and its first line."""

from gputui.model.codes import Code
from gputui.model.findings import Finding, LineEdits, Message, Said
from gputui.syntax.language import is_shell, shebang_at
from gputui.syntax.typography import straighten


def intended_lines(raw: list[str], wide_codec: str | None) -> tuple[list[str], list[Finding]]:
    lines, findings = list(raw), []

    def refuse(code: Code, fact: Message, repair: LineEdits, line: int = 1) -> None:
        findings.append(Finding(code, fact, line, repair=repair, refused=True))

    if wide_codec:
        refuse(Code.WIDE_ENCODING, Said("wide-encoding", codec=wide_codec), ((1, raw[0]),))
    if len(raw) <= 2 and "\r" in raw[0][:-1]:
        lines = raw[0].split("\r")
        refuse(Code.DOS_LINE_ENDS, Said("cr-line-ends"), ((1, "\n".join(lines)),))
    elif dos := [number for number, line in enumerate(raw[:-1], 1) if line.endswith("\r")]:
        lines = [line.rstrip("\r") for line in raw]
        repair: LineEdits = tuple((number, line) for number, line in enumerate(lines, 1) if line != raw[number - 1])
        is_certain = dos[0] == 1 or not _may_be_data(lines, dos)
        refuse(Code.DOS_LINE_ENDS, Said("crlf-line-ends"), repair if is_certain else (), dos[0])
    if lines[0].startswith("\ufeff"):
        lines[0] = lines[0].lstrip("\ufeff")
        refuse(Code.BYTE_ORDER_MARK, Said("byte-order-mark"), ((1, lines[0]),))
    if not lines[0].startswith("#!"):
        at = shebang_at(lines)
        shebang = "#!/bin/bash" if at is None else lines[at].lstrip()
        repair = ((1, shebang if at == 0 else f"{shebang}\n{lines[0]}"),)
        if at:
            repair += ((at + 1, None),)
        is_certain = at is not None or _reads_as_bash(lines)
        refuse(Code.NO_SHEBANG, Said("shebang-not-first", shebang=shebang), repair if is_certain else ())
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if not line.isascii() and not line.lstrip(" \t").startswith("#"):
            straight, character = straighten(line)
            lines[number - 1] = straight.lstrip()
            fact = Said("typography-ends-directives", character=character)
            findings.append(Finding(Code.TYPOGRAPHIC_CHARACTER, fact, number, repair=((number, lines[number - 1]),)))
    return lines, findings


def _reads_as_bash(lines: list[str]) -> bool:
    from gputui.syntax.bash.lines import Lines

    return Lines(lines).is_understood(len(lines))


def _may_be_data(lines: list[str], numbers: list[int]) -> bool:
    """Whether the end of any of these lines may be part of a string."""
    from gputui.syntax.bash.lines import Lines

    return not is_shell(lines) or any(map(Lines(lines).ends_in_text, numbers))
