"""Each kind of fault in many spellings, and correct bodies that look like them.

In spellings.txt, `== EXPECTED | OPTIONS` heads bodies that `--` parts. EXPECTED is `clean`, the codes of all their
errors and warnings, `advice CODE` or `no CODE`. ␣ and ␉ stand for a blank and a tab at the end of a line.

not_followed.txt has what the reader does not work out. Nothing may be claimed of that, whether or not it is faulty, and
what stands beside it is still checked.
"""

import re

import pytest

from tests.support import LAB, TESTS, codes, complaints

TEXT = "".join((TESTS / "lint" / name).read_text() for name in ("spellings.txt", "not_followed.txt"))
SECTIONS = re.findall(r"(?ms)^== ([^|]+) \| ([^\n]*)\n(.*?)(?=^== |\Z)", TEXT)


@pytest.mark.parametrize(("expected", "options", "text"), SECTIONS, ids=[" ".join(row[:2]) for row in SECTIONS])
def test_spellings(gputui, tmp_path, expected, options, text):
    bodies = text.replace("␣", " ").replace("␉", "\t").split("\n--\n")
    paths = [tmp_path / f"{number}.sh" for number in range(len(bodies))]
    partition = "" if "-p " in options else "-p gpu"
    for path, body in zip(paths, bodies):
        path.write_text(f"#!/bin/bash\n#SBATCH {partition} -t 60 {options}\n{body}\n")
    answers = gputui("check", "--json", "--from", LAB / "campus/snapshots/24.11-idle", *paths).all
    for body, answer in zip(bodies, answers, strict=True):
        match expected.split():
            case ["advice", code]:
                assert code in codes(answer), body
            case ["no", code]:
                assert code not in codes(answer), body
            case wanted:
                assert (sorted({code for code, _ in complaints(answer)}) or ["clean"]) == wanted, body
