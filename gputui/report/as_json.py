"""All that --json prints. docs/reference.md promises these keys: add to them, and change none."""

import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait, wait_for
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.report import summary, waits
from gputui.report.assessment import Assessment
from gputui.suggest.fixes import Fix
from gputui.syntax.command import argv_of, option_words
from gputui.verdict.result import Fit, Verdict

if TYPE_CHECKING:
    from gputui.jobs.doctor import Diagnosis, Gpu
    from gputui.jobs.pending import QueuedJob
    from gputui.model.usage import Framework, Usage
    from gputui.report.inventory import Row

Json = dict[str, object]


def options(request: Request) -> list[str]:
    return option_words(request.edited({"wrap": None}))


def of_wait(wait: Wait | None) -> Json | None:
    return {"likely": wait.likely, "low": wait.low, "high": wait.high, "basis": waits.basis(wait)} if wait else None


def of_assessment(found: Assessment, more_findings: Sequence[Finding] = ()) -> Json:
    told = summary.of_assessment(found)
    head = _head(found.source.name, told, found.source.request, found.argv)
    return (
        head
        | _details(found.cluster, found.verdict, (*found.findings, *more_findings), found.fixes)
        | {"wait": of_wait(found.wait), "site": _site(found.verdict)}
    )


def of_queued_job(cluster: Cluster, queued: "QueuedJob") -> Json:
    request = queued.job.request
    assert request
    head = _head(f"job {queued.id}", summary.of_queued_job(cluster, queued), request, argv_of(request))
    details = _details(cluster, queued.verdict, queued.findings, queued.fixes)
    return {"job_id": queued.job.id.partition("_[")[0], **head, **details, "wait": of_wait(queued.wait)}


def unanswered(name: str, message: str) -> Json:
    """So that every input still gets its line of JSON."""
    finding = {"code": Code.UNREADABLE, "severity": "error", "message": message, "line": None}
    head = _head(name, summary.Summary("unknown", "Unknown", f"{message}."), Request({}), ())
    return head | {"fits": [], "findings": [finding], "fixes": [], "wait": None, "site": None}


def _site(verdict: Verdict) -> Json | None:
    return {"accepts": verdict.answer.accepts, "words": verdict.answer.words} if verdict.answer else None


def _head(name: str, told: summary.Summary, request: Request, argv: Sequence[str]) -> Json:
    verdict = {"source": name, "verdict": told.outcome, "summary": str(told)}
    return {**verdict, "options": options(request), "command": shlex.join(argv)}


def _details(cluster: Cluster | None, verdict: Verdict, findings: Iterable[Finding], fixes: Iterable[Fix]) -> Json:
    fits = _fits(cluster, verdict) if cluster else []
    return {"fits": fits, "findings": of_findings(findings), "fixes": [_fix(cluster, fix) for fix in fixes]}


def _fits(cluster: Cluster, verdict: Verdict) -> list[Json]:
    alike: dict[tuple[str, int, int, int], list[Fit]] = {}
    for fit in verdict.fits:
        given = fit.allocation
        alike.setdefault((fit.partition, given.gpus, given.cpus, given.memory), []).append(fit)
    return [
        {
            "partition": partition,
            "nodes": cluster.topology.names(union(fit.nodes for fit in fits)),
            "free_now": cluster.topology.names(union(fit.free_now for fit in fits)),
            "gpus": gpus,
            "cpus": cpus,
            "memory_mib": memory,
        }
        for (partition, gpus, cpus, memory), fits in alike.items()
    ]


def of_findings(findings: Iterable[Finding]) -> list[Json]:
    return [
        {"code": finding.code, "severity": finding.severity, "message": str(finding.message), "line": finding.line}
        for finding in findings
    ]


def _fix(cluster: Cluster | None, fix: Fix) -> Json:
    told: Json = {"summary": summary.of_fix(fix), "verdict": fix.verdict.outcome, "options": options(fix.request)}
    told["wait"] = of_wait(fix.wait or (wait_for(cluster, fix.verdict) if cluster else None))
    return told | {"command": fix.command} if fix.command else told


def of_review(usage: "Usage", findings: Iterable[Finding], next_time: Assessment) -> Json:
    return {
        "job_id": usage.job_id,
        "state": usage.state,
        "cpu_efficiency": usage.cpu_efficiency,
        "memory_efficiency": usage.memory_efficiency,
        "gpu_load": usage.gpu_load,
        "gpu_memory_mib": usage.gpu_memory,
        "findings": of_findings(findings),
        "options": options(next_time.source.request),
        "verdict": next_time.verdict.outcome,
        "summary": summary.sentence(next_time.cluster, next_time.verdict),
    }


def of_diagnosis(diagnosis: "Diagnosis", frameworks: Iterable["Framework"]) -> Json:
    return {
        "job_id": diagnosis.job_id,
        "on_compute_node": diagnosis.on_node,
        "granted": diagnosis.granted,
        "gpus": list(map(_visible_gpu, diagnosis.gpus)),
        "frameworks": [
            {key: getattr(framework, key) for key in ("name", "version", "gpu_build", "sees")}
            for framework in frameworks
        ],
        "findings": of_findings(diagnosis.findings),
    }


def _visible_gpu(gpu: "Gpu") -> Json:
    device = gpu.device
    return {
        "index": gpu.number,
        "visible": gpu.visible,
        "physical": gpu.physical,
        "model": device and device.model,
        "memory_used_mib": device and device.memory_used,
        "memory_total_mib": device and device.memory_total,
        "load": device and device.load,
    }


def of_inventory(
    cluster: Cluster, rows: Iterable[tuple["Row", Wait | None]], problems: list[str], vram: int, model_vram: int
) -> Json:
    gpus = [_gpu_kind(cluster, row, vram, model_vram) | {"wait": of_wait(wait)} for row, wait in rows]
    told: Json = {"gpus": gpus, "problems": problems, "missing": sorted(cluster.missing)}
    return told | {"vram_needed_gb": round(vram / 1024, 1)} if vram else told


def _gpu_kind(cluster: Cluster, row: "Row", vram: int, model_vram: int) -> Json:
    kind, identity, card = row.kind, row.kind.identity, row.kind.identity.card
    told: Json = {
        "gres": kind.gres,
        "type": kind.type,
        "model": identity.model,
        "vram_gb": list(identity.sizes),
        "total": kind.total if kind.is_declared else None,
        "free": row.free if kind.is_declared else None,
        "queued": row.queued,
        "nodes": cluster.topology.names(kind.nodes),
        "partitions": row.partitions,
        "usable": row.usable,
        "vram_source": identity.source and str(identity.source),
        "architecture": card.architecture or None if card else None,
        "compute_capability": card.compute or None if card else None,
        "bf16": card and card.bf16,
        "fp8": card and card.fp8,
    }
    if vram:
        holds = identity.holds(vram, model_vram)
        told["ruled_out"] = None if holds is None else not holds
    return told
