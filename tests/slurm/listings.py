"""Slurm's listings, written by tests. The columns are spelt out here, so that a wrong one in gputui fails a test."""

import shlex

SEPARATOR = "\x1f"
SNAPSHOT_COLUMNS = """JobArrayID UserName State Partition Account QOS NodeList SchedNodes StartTime EndTime tres-alloc
    Reason TimeLimit NumNodes NumTasks cpus-per-task NTPerNode MinMemory tres-per-node tres-per-job tres-per-task
    mem-per-tres cpus-per-tres Feature ReqNodes OverSubscribe Reservation Dependency PriorityLong SubmitTime
    EligibleTime Nice AccrueTime Name"""
SACCT_COLUMNS = """JobID JobIDRaw JobName User State ExitCode ElapsedRaw TimelimitRaw TotalCPU AllocTRES ReqTRES MaxRSS
    NTasks TRESUsageInTot TRESUsageInMax Partition Account QOS NodeList Constraints WorkDir Submit Start End StdOut
    StdErr Restarts SLUID SubmitLine"""
# squeue's columns, each with the key that a test's row has for it, which is sacct's where there is one.
SQUEUE_COLUMNS = """JobArrayID=JobID JobID=JobIDRaw Name=JobName UserName=User State exit_code=WaitStatus Reason
    SubmitTime=Submit StartTime=Start EndTime=End TimeLimit Partition Account QOS Feature=Constraints
    tres-alloc=AllocTRES NodeList BatchFlag BatchHost Dependency RestartCnt=Restarts WorkDir STDOUT=StdOut
    STDERR=StdErr"""


def jobs_txt(rows):
    """A snapshot's queue, from rows by squeue's columns."""
    columns = SNAPSHOT_COLUMNS.split()
    assert all(row.keys() <= {*columns} for row in rows)
    return "".join("".join(row.get(name, "N/A") + SEPARATOR for name in columns) + "\n" for row in rows)


def rows_in(text):
    """The rows of a snapshot's queue. One from before AccrueTime had EligibleTime serve for it."""
    columns, rows = SNAPSHOT_COLUMNS.split(), []
    for line in text.split("\n")[:-1]:
        *cells, name = line.removesuffix(SEPARATOR).split(SEPARATOR)
        rows.append(dict.fromkeys(columns, "") | dict(zip(columns, cells)) | {"Name": name})
    return rows


def sacct(rows):
    """A shell script that answers as `sacct --format=…` does."""
    return _answering(rows, SACCT_COLUMNS, "for word; do [[ $word != --format=* ]] || asked=${word#*=}; done", "")


def squeue(rows):
    """A shell script that answers as `squeue -O …` does."""
    return _answering(rows, SQUEUE_COLUMNS, f"asked=${{*: -1}}; asked=${{asked//:{SEPARATOR}}}", SEPARATOR)


def _answering(rows, columns, find_asked, ending):
    keys = {column.partition("=")[0]: column.rpartition("=")[2] for column in columns.split()}
    lines = [find_asked]
    for row in rows:
        cells = " ".join(f"[{name}]={shlex.quote(row.get(key, ''))}" for name, key in keys.items())
        lines += [
            f"declare -A row=({cells}); line=",
            f"for name in ${{asked//,/ }}; do line+=${{row[$name]?no such column}}{SEPARATOR}; done",
            f"printf '%s\\n' \"${{line%{SEPARATOR}}}{ending}\"",
        ]
    return "\n".join(lines)
