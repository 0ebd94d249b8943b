"""Jobs that have run, and the disk around them, for tests that call the rules directly."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatch

from gputui.jobs.script_reads import JobCode, without_comments
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord
from gputui.model.usage import Usage
from tests.support import request_of

GIB = 1024
HAD = "-p gpu --gres=gpu:a100:1 -c8 --mem=32G -t 240"
SUBMITTED, STARTED, ENDED = 1000, 2000, 3000


def usage_of(options=HAD, **figures):
    """An hour on amp01, of which nothing was measured."""
    held = {"nodes": ("amp01",), "seconds": 3600, "limit_minutes": 240, "cpus": 8, "memory": 32 * GIB, "gpus": 1}
    unmeasured = dict.fromkeys(("cpu_seconds", "peak_memory", "gpu_load", "gpu_memory"))
    end = {"state": "COMPLETED", "exit_code": "0:0", "killed_for_memory": False, "gpu_source": ""}
    return Usage("7", "7", request=request_of(options), **held | unmeasured | end | figures)


def job_of(job_id="7", state="FAILED", **fields):
    usual = {"raw_id": "7", "name": "job.sh", "nodes": ("amp01",), "folder": "/w"}
    moments = {"submitted": SUBMITTED, "started": STARTED, "ended": ENDED}
    return JobRecord(JobId(job_id), state=state, **usual | moments | fields)


@dataclass
class Disk:
    """Files by their absolute paths. One without a date is older than any job."""

    scripts: dict[str, str] = field(default_factory=dict)
    written: dict[str, float] = field(default_factory=dict)
    moved: dict[str, float] = field(default_factory=dict)
    shell_files: tuple[str, ...] = ()
    here: str = "/w"

    def script_at(self, folder, path):
        return self.scripts.get(os.path.normpath(os.path.join(folder, path)), "").encode()

    def code_run_by(self, script, arguments, folders):
        return JobCode(without_comments(script), (), self.shell_files)

    def files_matching(self, folder, pattern):
        return [path for path in self.written if fnmatch(path, os.path.join(folder, pattern))]

    def modified_at(self, path):
        return self.written.get(path, 0)

    def touched_at(self, path):
        return max(self.modified_at(path), self.moved.get(path, 0))

    def may_be_touched_since(self, path, moment):
        return self.touched_at(path) >= moment

    def is_folder(self, path):
        return True

    def is_present_folder(self, path):
        return path == self.here
