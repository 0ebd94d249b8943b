"""Measures a running job's GPUs, CPUs and RAM from inside it, with one step for as long as someone looks."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.flow.concerns import recent_moments
from gputui.flow.load import ClusterReading
from gputui.flow.shells import all_gpus, outside_any_job
from gputui.host import gpu_logs, process
from gputui.host.probes import devices_from
from gputui.jobs.doctor import VISIBLE, VisibleGpu, visible_gpus
from gputui.jobs.gpu_use import concerns_of, use_over
from gputui.model import releases
from gputui.model.errors import InputError, SlurmError
from gputui.model.format import printable
from gputui.model.job import tasks_in
from gputui.model.job_record import JobRecord
from gputui.model.usage import Device, Moment
from gputui.scripts.meters import ANSWER, ASKED, USE, VARIABLE, meters_program
from gputui.scripts.processes import HELPER
from gputui.scripts.vendors import MONITOR_SECONDS
from gputui.slurm.allocation import METERS_NAME, Allocation, allocation_of, srun_in
from gputui.syntax.gres import GresItem

_VARIABLES = (*VISIBLE, "SLURM_JOB_ID", "SLURM_STEP_GPUS")
_LABEL = re.compile(r" *(\d+): ?(.*)")
_STARTS_WITHIN, _ENDS_WITHIN = 20, 15  # seconds
_GLANCE, _CLOSER_LOOK = 2, 9  # seconds
_KILLED = 137  # the status of a tool whose time was up
_MOMENTS_KEPT = 400
_LOGGED_EVERY = 3  # seconds
_CPU_WINDOW = 3  # rounds


class MeterReading(NamedTuple):
    """What the meters of a job have measured so far."""

    moments: tuple[Moment, ...] = ()
    gpus: tuple[tuple[str, VisibleGpu], ...] = ()  # at the last moment, each with its node
    held: Allocation | None = None
    trouble: str = ""  # why something is unknown
    has_stopped: bool = False

    @property
    def shares_its_card(self) -> bool:
        return bool(self.held and any(item.name == "shard" for item in self.held.gres))


def can_meter(reading: ClusterReading, job: JobRecord) -> bool:
    return job.state == "RUNNING" and reading.origin.is_live and not reading.cluster.site.disables("gpu-meters")


def glance_at(reading: ClusterReading, job: JobRecord) -> MeterReading:
    """Measures for some seconds, and for longer where something seems amiss, since a GPU works in bursts."""
    meters, latest = Meters(reading, job), MeterReading()
    deadline = threading.Timer(_STARTS_WITHIN + _CLOSER_LOOK, meters.stop)
    deadline.daemon = True
    deadline.start()
    for latest in meters.readings():
        use = use_over(latest.moments)
        if use.seconds >= (_CLOSER_LOOK if any(concerns_of(use, job.cpus, 0)) else _GLANCE):
            meters.stop()
    deadline.cancel()
    return latest if latest.moments or latest.trouble else MeterReading(trouble="its nodes did not answer")


class Meters:
    """The step that measures one job. `readings` runs it, and `stop` ends it from any thread."""

    def __init__(self, reading: ClusterReading, job: JobRecord) -> None:
        self._reading, self._job = reading, job
        self._turn = threading.Lock()
        self._step: process.Stream | None = None
        self._stopped = threading.Event()

    def readings(self) -> Iterator[MeterReading]:
        """One every second or two. If the step ends unasked, the last one says why."""
        latest = MeterReading()
        try:
            held = self._allocation()
            step = self._start(held)
        except (InputError, SlurmError, OSError) as error:
            yield latest._replace(trouble=str(error), has_stopped=True)
            return
        complaints: list[str] = []
        logged_at = 0.0
        for nodes in _rounds(step.lines() if step else (), held, complaints.append):
            moment, gpus = _moment_of(nodes), tuple((node.name, gpu) for node in nodes for gpu in node.gpus)
            trouble = next((node.trouble for node in nodes if node.trouble), "")
            latest = MeterReading((*latest.moments[-_MOMENTS_KEPT:], moment), gpus, held, trouble)
            if moment.at - logged_at >= _LOGGED_EVERY:
                logged_at = moment.at
                gpu_logs.keep(self._reading.cluster.config.name, self._job, moment)
            yield latest
        self._end_step()
        if not self._stopped.is_set():
            said = next((line for line in complaints if "error" in line.lower()), complaints[-1] if complaints else "")
            yield latest._replace(trouble=printable(said) or "the step that measures it has ended", has_stopped=True)

    def with_history(self) -> Iterator[MeterReading]:
        """The readings after what was logged before. Without a step, it goes on with what --monitor logs."""
        earlier, latest = recent_moments(self._reading, self._job)[-_MOMENTS_KEPT:], MeterReading()
        yield MeterReading(earlier)
        for latest in self.readings():
            yield latest._replace(moments=(*earlier, *latest.moments))
        while not self._stopped.wait(MONITOR_SECONDS):
            yield latest._replace(moments=recent_moments(self._reading, self._job)[-_MOMENTS_KEPT:])

    def stop(self) -> None:
        self._stopped.set()
        self._end_step()

    def _end_step(self) -> None:
        with self._turn:
            step, self._step = self._step, None
        if step:
            step.close(_ENDS_WITHIN)

    def _allocation(self) -> Allocation:
        if self._reading.cluster.config.release not in releases.OVERLAP_SHARES_GPUS:
            raise InputError("before Slurm 22.05, a step that measures a job would keep its GPUs from it")
        return allocation_of(self._job.id, self._reading.origin.cluster)

    def _start(self, held: Allocation) -> process.Stream | None:
        nodes = len(held.nodes)
        argv = [
            *srun_in(held, self._reading.origin.cluster),
            *(f"--job-name={METERS_NAME}", f"--immediate={_STARTS_WITHIN}", "--mpi=none", "--chdir=/", "--label"),
            *(f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--cpus-per-task=1", "--export=ALL"),
            *((all_gpus(held) if nodes == 1 else _on_each_node(held)) or ["--gres=none"]),
            *meters_program(_VARIABLES, has_gpus=_has_gpus(held)),
        ]
        # The user's own choice of GPUs, or of srun's options, is not for this step.
        own = {name: value for name, value in outside_any_job().items() if name not in VISIBLE}
        env = {name: value for name, value in own.items() if not name.startswith(("SRUN_", "SLURM_GPU", "SLURM_GRES"))}
        with self._turn:
            if not self._stopped.is_set():
                self._step = process.Stream(argv, env | {HELPER: "meters"})
            return self._step


def _has_gpus(held: Allocation) -> bool:
    return any(item.name in ("gpu", "shard") for gres in held.gres_by_node for item in gres)


def _on_each_node(held: Allocation) -> list[str]:
    """srun's option for as many GPUs as every node has. Given their total, Slurm shares them out unevenly."""
    for name in ("gpu", "shard"):
        if least := min(sum(item.count for item in gres if item.name == name) for gres in held.gres_by_node):
            return [f"--gres={name}:{least}"]
    return []


class _Node:
    """Reads what the step prints on one node."""

    def __init__(self, name: str, gres: Sequence[GresItem]) -> None:
        self.name = name
        gpus = [item for item in gres if item.name == "gpu"]
        self._count = sum(item.count for item in gpus) or int(any(item.name == "shard" for item in gres))
        self._numbers = sorted(number for item in gpus for number in tasks_in(item.detail.strip("()IDX:")))
        self._variables: dict[str, str] = {}
        self._answers: dict[tuple[str, ...], tuple[int, list[str]]] = {}
        self._lines: list[str] = []  # of the answer that is being printed
        self._cpu_times: list[tuple[float, float]] = []
        self.gpus: list[VisibleGpu] = []
        self.trouble = ""
        self.cpus_busy: float | None = None
        self.memory: float | None = None

    def take(self, line: str) -> bool:
        """Takes a line, and tells whether it ends a round."""
        word, _, rest = line.partition(" ")
        if word == VARIABLE:
            name, _, self._variables[name] = rest.partition("=")
        elif word == ANSWER and (found := re.fullmatch(r"(\d) (\d+)", rest)):
            self._lines = []
            self._answers[ASKED[int(found[1])]] = (int(found[2]), self._lines)
        elif word == USE:
            self._read_gpus()
            self._read_use([float(figure) for figure in re.findall(r"\d+(?:\.\d+)?", rest)])
        else:
            self._lines.append(line)
        return word == USE

    def _answer_to(self, argv: tuple[str, ...]) -> process.Result:
        status, lines = self._answers.get(argv, (process.NOT_FOUND, []))
        if status == _KILLED:
            return process.Result(argv[0], status, err=f"{argv[0]} did not answer")
        return process.Result(argv[0], status, printable("\n".join(lines)))

    def _read_gpus(self) -> None:
        devices, trouble = devices_from(self._answer_to)
        self._answers = {argv: answer for argv, answer in self._answers.items() if argv == ASKED[0]}
        seen = visible_gpus(self._variables, devices) if self._variables.keys() & VISIBLE else []
        # A step may get only some of the job's GPUs, or none of the variables. The tool may list them all the same.
        if len(seen) < self._count and len(devices or ()) >= self._count:
            own = range(self._count) if len(devices or ()) == self._count else self._numbers
            numbers = {"CUDA_VISIBLE_DEVICES": own, "SLURM_STEP_GPUS": self._numbers}
            seen = visible_gpus({name: ",".join(map(str, items)) for name, items in numbers.items()}, devices)
        unseen = (VisibleGpu(at, "", None, None, "") for at in range(len(seen), self._count))
        self.gpus = [*seen, *unseen][: self._count]
        lacks = not all(gpu.device for gpu in self.gpus)
        why = trouble.rstrip(".") or "a step is not shown all of its GPUs"
        self.trouble = f"on {self.name}, {why}" if lacks else ""
        if not lacks and any(gpu.visible.startswith("MIG-") for gpu in self.gpus):
            self.trouble = "NVIDIA tells no load for a MIG slice"

    def _read_use(self, figures: list[float]) -> None:
        """The CPUs' time falls when a process ends that no other of the job's waits for. Their use is then unknown."""
        self.cpus_busy = self.memory = None
        if len(figures) != 3:
            return
        now, cpu_seconds, self.memory = figures
        earlier = [times for times in self._cpu_times[-_CPU_WINDOW:] if times[0] < now]
        if earlier and cpu_seconds < earlier[-1][1]:
            earlier = []
        if earlier:
            self.cpus_busy = (cpu_seconds - earlier[0][1]) / (now - earlier[0][0])
        self._cpu_times = [*earlier, (now, cpu_seconds)]


def _rounds(lines: Iterable[str], held: Allocation, complain: Callable[[str], None]) -> Iterator[list[_Node]]:
    """The nodes, each time that all of them have measured once more. Lines without a label are srun's own."""
    nodes, count = list(map(_Node, held.nodes, held.gres_by_node)), len(held.nodes)
    waited_for = set(range(count))
    for line in lines:
        found = _LABEL.fullmatch(line)
        if not found or int(found[1]) >= count:
            complain(line)
        elif nodes[int(found[1])].take(found[2]):
            waited_for.discard(int(found[1]))
            if not waited_for:
                waited_for = set(range(count))
                yield nodes


def _moment_of(nodes: list[_Node]) -> Moment:
    def total(figures: list[float | None]) -> float | None:
        return None if None in figures else sum(figure or 0 for figure in figures)

    devices = (gpu.device or Device("", "") for node in nodes for gpu in node.gpus)
    gpus = tuple(replace(device, index=str(at)) for at, device in enumerate(devices))
    return Moment(time.time(), gpus, total([node.cpus_busy for node in nodes]), total([node.memory for node in nodes]))
