"""All that gputui has to say about one request, in the form that the screen, the text and the JSON share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Forecast, Pause, Wait, no_pause
from gputui.lint import inside_job
from gputui.lint.environment import Environment
from gputui.lint.guidance import are_alike
from gputui.lint.linter import Linter
from gputui.model import format
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.suggest.arrays import kinds_for, needs_one_kind
from gputui.suggest.card_need import UNMET
from gputui.suggest.gpu_choice import Suits
from gputui.suggest.loss import as_run
from gputui.suggest.offers import Fix, fix_to, with_fixes
from gputui.suggest.spelling.verdicts import judge_at_site
from gputui.syntax.arguments import argv_of, spell
from gputui.syntax.quantities import write_time
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.source import RequestSource
from gputui.syntax.values import left_to_the_site
from gputui.verdict.judge import judge
from gputui.verdict.result import Cause, Verdict, concluded

if TYPE_CHECKING:  # the start does not wait for these
    from gputui.suggest.spelling.changes import AtSite

# "quick" leaves out the search for a shorter wait: a request that waits gets only the fixes that start it now.
FixSearch = Literal["full", "quick", "none"]


@dataclass(frozen=True, eq=False)
class Assessment:
    """A request's verdict, wait, fixes and findings.

    Each is worked out when it is first asked for, so that the screen can draw the verdict first.
    """

    source: RequestSource
    cluster: Cluster | None  # None on a machine without Slurm
    environment: Environment
    forecast: Forecast
    judged: Verdict | None = None  # the request's verdict, where it is known already
    command: Sequence[str] = ()  # what would be run, where that is not simply the request
    suits: Suits | None = None  # the GPUs that a fix may move to
    with_model: UserChoices | None = None  # the choices, where they name a model that every fix must hold
    choices: UserChoices | None = None  # where the builder made the request
    own_script: RequestSource | None = None  # the user's batch script, where that is not the source itself
    site: "AtSite | None" = None  # for asking the site's submit plugin about a fix
    of_the_build: Sequence[Finding] = ()
    time_cap: int | None = None  # minutes, where the site file has one for such a job
    fix_search: FixSearch = "full"
    pause: Pause = no_pause  # what the search for fixes calls between its steps

    @cached_property
    def argv(self) -> tuple[str, ...]:
        return tuple(self.command or argv_of(self.source.request))

    @cached_property
    def resources(self) -> Resources:
        return parse_resources(self._request, self.cluster.config.version if self.cluster else None)

    @cached_property
    def verdict(self) -> Verdict:
        """What Slurm does with the request as it is written."""
        source, verdict = self.source, self._once_mended
        if not self.cluster:
            return verdict
        if refusals := [finding for finding in source.findings if finding.refused]:
            causes = [Cause("never", one.code, one.message, one.options, refused=True) for one in refusals]
            if verdict.outcome == "never":
                causes += verdict.causes
            return verdict._replace(outcome="never", causes=tuple(causes))
        if source.undecided or any(finding.code == Code.FOREIGN_DIRECTIVE for finding in self._linter.of_the_script):
            cause = Cause("unknown", Code.HIDDEN, source.undecided or "it has #PBS or #BSUB lines")
            return verdict._replace(outcome="unknown", causes=(cause,))
        return verdict

    @cached_property
    def wait(self) -> Wait | None:
        return self.forecast([self.verdict])[0]

    @cached_property
    def fixes(self) -> tuple[Fix, ...]:
        """Changes that let it start, or start sooner, best first. Each has its wait."""
        from gputui.suggest.sooner import sooner_fixes, with_waits

        if self.cluster and self.time_cap and self.verdict.minutes > self.time_cap:
            shorter = self._request.edited({"time": write_time(self.time_cap)})
            if (verdict := judge_at_site(self.cluster, shorter, None)).outcome != "never":
                fix = fix_to(self._request, shorter, verdict, ())._replace(wait=self.forecast([verdict])[0])
                return self._offered([fix])
        if not self.cluster or not self._can_be_fixed:
            return ()
        verdict = self._once_mended
        if verdict.outcome == "waits" and self.fix_search == "full":
            request = as_run(self._request, verdict)
            sooner = sooner_fixes(self.cluster, request, verdict, self.suits, forecast=self.forecast, pause=self.pause)
            edits = self._as_the_site_takes(self.cluster, sooner)
        else:
            edits = with_waits(self._edits, self.forecast)
        offered = self._offered(edits)
        return tuple(fix._replace(wait=fix.wait or self.forecast([fix.verdict])[0]) for fix in offered)

    @cached_property
    def quick_fixes(self) -> tuple[Fix, ...]:
        """The fixes that are found without a forecast. They have no wait."""
        return self._offered(self._edits) if self.cluster and self._can_be_fixed else ()

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return with_fixes(self.source, self._once_mended, self._linter.in_order(), lambda: self.quick_fixes)

    @cached_property
    def runs(self) -> int:
        """How often the job's script lets it run."""
        if self.choices and (options := self.choices.script_options):
            return options.runs if options.checkpoint else 1
        if not self._script_text:
            return 1
        from gputui.jobs.script_reads import most_runs

        return most_runs(self._script_text) or 1

    @property
    def fails(self) -> bool:
        return self.verdict.outcome == "never" or any(finding.severity == "error" for finding in self.findings)

    @property
    def _request(self) -> Request:
        """The request with the nodes in place of the files that list them."""
        return self.environment.node_files.listed

    @cached_property
    def _linter(self) -> Linter:
        given = self.source, self.cluster, self.environment, self.resources, self._once_mended
        return Linter(*given, self.of_the_build, self.runs, self.choices)

    @cached_property
    def _script_text(self) -> str | None:
        script = (self.own_script or self.source).script
        return "\n".join(script.lines) if script else None

    @cached_property
    def _once_mended(self) -> Verdict:
        """The verdict as if what sbatch refuses in the way that it is written were mended."""
        if self.cluster is None:
            cause = Cause("unknown", Code.HIDDEN, "there is no Slurm on this machine to judge it against")
            return Verdict("unknown", (cause,))
        verdict, options = self._judge(self.cluster), self._request.options
        if verdict.outcome in ("starts", "waits") and not verdict.answer and (names := left_to_the_site(options)):
            doubt = f"the site may refuse {format.listed(spell(name, options[name]) for name in names)}"
            return verdict._replace(doubts=(*verdict.doubts, doubt))
        return verdict

    def _judge(self, cluster: Cluster) -> Verdict:
        request, here, judged = self._request, self.environment, self.judged
        if self.source.step_of:
            return inside_job.judge_step(cluster, request, self.source.step_of, here.variables, here.is_live)
        if here.node_files.causes:
            return concluded([*here.node_files.causes, *judge(cluster, request).causes])
        if judged and (judged.answer or judged.rewritten or request is here.node_files.written):
            return judged
        return judge_at_site(cluster, request, None)

    @property
    def _can_be_fixed(self) -> bool:
        is_a_new_job = not self.source.step_of and not self.environment.node_files.causes
        return self.fix_search != "none" and is_a_new_job and self.verdict.outcome in ("never", "waits")

    @cached_property
    def _edits(self) -> list[Fix]:
        """The site's own spelling of the request, or else the smallest changes that let it run."""
        from gputui.suggest.fixes import fixes_for
        from gputui.suggest.more_cards import cards_that_hold
        from gputui.suggest.resuming import TooLong, with_resuming
        from gputui.suggest.spelling.changes import spelling_as_fix

        cluster, verdict = self.cluster, self._once_mended
        assert cluster
        respelt: list[Fix] = []
        if self.site and self.verdict.outcome == "never":
            respelt = spelling_as_fix(cluster, self._request, self.site.own_spelling())
        if respelt or all(cause.code == Code.SITE_REFUSES for cause in verdict.causes):
            return respelt
        if self.with_model and any(cause.code in UNMET for cause in verdict.causes):
            edits = cards_that_hold(cluster, self.with_model, self.pause)
        else:
            edits = fixes_for(cluster, as_run(self._request, verdict), verdict, self.suits, pause=self.pause)
        edits = self._as_the_site_takes(cluster, edits)
        return with_resuming(TooLong(cluster, self._request, verdict, self.choices, self._script_text), edits)

    def _as_the_site_takes(self, cluster: Cluster, edits: list[Fix]) -> list[Fix]:
        from gputui.suggest.spelling.changes import taken_by_site

        if not (self.site or self._once_mended.rewritten):
            return edits
        return taken_by_site(cluster, self._request, self._once_mended, edits, self.site, self.suits)

    def _offered(self, edits: list[Fix]) -> tuple[Fix, ...]:
        """Puts the node files' paths back, and offers first to mend the writing, where that is enough."""
        from gputui.suggest.more_cards import still_holds

        request, mended = self.source.request, self._once_mended
        if self.cluster and self.with_model:
            edits = [fix for fix in edits if still_holds(self.cluster, self.with_model, mended, fix)]
        if self.cluster and self.choices and needs_one_kind(self.choices) and mended.outcome == "waits":
            edits = [fix for fix in edits if are_alike(kinds_for(self.cluster, fix.verdict))]
        edits = [fix._replace(request=self.environment.node_files.with_paths(fix.request)) for fix in edits]
        if self.verdict is mended or mended.outcome not in ("starts", "waits"):
            return tuple(edits)
        prospect = "then it starts now" if mended.outcome == "starts" else "then it waits"
        return (Fix(request, mended, f"Mend what {request.tool} refuses", prospect), *edits)
