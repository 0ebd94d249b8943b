"""Writes the parts of the docs that come from the code: `make docs`."""

from pathlib import Path

from gputui.cli.usage import COMMANDS, FLAGS
from gputui.ui.keys import KEYS

DOCS = Path(__file__).parent


def table(headings: str, rows: list[tuple[str, ...]]) -> str:
    lines = [headings.split("|"), ["---"] * len(rows[0]), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def parts() -> dict[str, dict[str, str]]:
    commands = [
        (f"`{' '.join(filter(None, ('gputui', name, about.arguments)))}`", about.purpose)
        for name, about in COMMANDS.items()
    ]
    flags = [
        (
            f"`{f'{flag} {value}'.strip()}`",
            ", ".join(name or "screen" for name in COMMANDS if flag in COMMANDS[name].flags),
            about,
        )
        for flag, (value, about) in FLAGS.items()
    ]
    keys = [(key.shown, (key.tab or "").title(), key.about) for key in KEYS if key.about]
    return {
        "reference.md": {"commands": table("Command|Does", commands), "flags": table("Flag|For|Does", flags)},
        "screen.md": {"keys": table("Key|On|Does", keys)},
    }


def pages() -> dict[Path, str]:
    made = {}
    for name, fillings in parts().items():
        text = (DOCS / name).read_text()
        for marker, filling in fillings.items():
            before, opening, rest = text.partition(f"<!-- {marker} -->\n")
            text = before + opening + filling + rest[rest.index("<!-- end -->") :]
        made[DOCS / name] = text
    return made


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page)
