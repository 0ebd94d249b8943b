from gputui.model.job import JobId, TaskList


def read_tasks(job_id: str) -> TaskList | None:  # INTERIM: use JobId.task_list
    return JobId(job_id).task_list


def task_of(job_id: str) -> int | None:  # INTERIM: use JobId.task
    return JobId(job_id).task


def task_ranges(job_id: str) -> tuple[range, ...]:  # INTERIM: use JobId.task_ranges
    return JobId(job_id).task_ranges


def task_count(job_id: str) -> int:  # INTERIM: use JobId.job_count
    return JobId(job_id).job_count


def exact_id(job_id: str) -> str | None:  # INTERIM: use JobId.for_scontrol
    return JobId(job_id).for_scontrol
