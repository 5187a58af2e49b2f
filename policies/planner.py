"""Plans the decision for a result that has never been forwarded: rules first, then the judge's scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

from policies.actions import OTHER, Action
from policies.context import Context
from policies.conversation import Result
from policies.cuts import Cut, Tolerance, best_stretches, lines_of
from policies.decision import JUDGE
from policies.draft import GAP_COST_CHARS, Draft
from policies.failure import failure_lines, failure_text, has_failed, lines_around
from policies.generated import find_generated
from policies.noise import find_noise
from policies.notes import warn_of_rewrite
from policies.protection import protected_lines, protection
from policies.recall import Lookup, answer_recalls, answer_unchanged_stub
from policies.repeats import find_inner_repeats
from policies.shell import DIFF, LOG, READ
from policies.spans import Span, find_spans
from policies.view import View

_LINES_AROUND_FAILURE = 2


@dataclass(frozen=True, slots=True)
class Rules:
    policy: str = "sticky"
    min_result_chars: int = 500
    min_judged_chars: int = 1_000
    recall_page_chars: int = 24_000
    protect_tools: tuple[str, ...] = ()
    protect_paths: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What the request as a whole allows."""

    lookup: Lookup
    may_judge: bool
    """A judge is configured and the context has passed the gate."""
    has_shell: bool = True
    hold: str = ""
    """Why nothing new may be cut, if that is so."""


@dataclass(slots=True)
class Survey:
    """One new result after the rules have run. A judge scores its `spans`."""

    result: Result
    action: Action
    view: View
    draft: Draft
    kept: set[int] = field(default_factory=set)
    """Lines that no stage may cut."""
    noise: list[Cut] = field(default_factory=list)
    repeats: list[Cut] = field(default_factory=list)
    may_dedupe: bool = False
    spans: list[Span] = field(default_factory=list)
    line_scores: Mapping[int, float] | None = None
    """Set by a judge that scores single lines. They then stand in for the scores of their spans."""
    visible_lines: int = 0
    """How much the context showed when `repeats` were found."""

    def span_text(self, span: Span) -> str:
        return "\n".join(self.view.texts[span.start : span.stop])


class Planner:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def keep(self, key: str, note: str) -> Draft:
        return Draft(key, self.rules.policy, note)

    def survey(self, context: Context, key: str, result: Result, action: Action, given: Circumstances) -> Survey:
        """Apply the rules, and name the spans that a judge may be asked about."""
        rules = self.rules
        view = View(result, action)
        draft = Draft(
            key,
            rules.policy,
            view=view,
            is_file=READ in action.kinds,
            has_shell=given.has_shell or context.has_used_shell,
            is_shadow=rules.policy == "shadow",
        )
        survey = Survey(result, action, view, draft)
        recalls = answer_recalls(result, action, given.lookup, rules.recall_page_chars) or answer_unchanged_stub(
            result, action, context, given.lookup, rules.recall_page_chars
        )
        draft.additions = [*recalls, *warn_of_rewrite(result, action, context)]
        draft.note = "recall" if recalls else given.hold or self._reason_to_keep(context, survey)
        if not draft.note:
            self._apply_rules(context, survey, given)
        return survey

    def finish(
        self, context: Context, survey: Survey, scores: Mapping[int, float], tolerance: Tolerance | None
    ) -> Draft:
        """Settle a survey's cuts, given the scores of its spans by index, and add what stays visible to `context`."""
        if survey.may_dedupe and len(context.visible) != survey.visible_lines:  # It may repeat a parallel result.
            self._find_repeats(context, survey)
        by_rule = [*survey.noise, *survey.repeats]
        judged = (
            _judged_cuts(survey, scores, tolerance, survey.kept | lines_of(by_rule)) if scores and tolerance else []
        )
        survey.draft.take([*by_rule, *judged])
        context.add_lines(survey.result, survey.action, survey.view, lines_of(survey.draft.cuts))
        return survey.draft

    def _reason_to_keep(self, context: Context, survey: Survey) -> str:
        rules = self.rules
        if rules.policy == "off":
            return "policy off"
        if sum(map(len, survey.result.parts)) < rules.min_result_chars:
            return "small"
        if context.times_seen(survey.action) >= 2 and not survey.action.polls:
            return "second repeat"
        return protection(survey.action, rules.protect_tools, rules.protect_paths) or ""

    def _apply_rules(self, context: Context, survey: Survey, given: Circumstances) -> None:
        view, action = survey.view, survey.action
        reported = failure_lines(view)
        failed = has_failed(survey.result, action, reported)
        survey.kept = protected_lines(view, action, self.rules.protect_paths)
        survey.kept |= lines_around(reported, _LINES_AROUND_FAILURE)
        # Without a shell, repeating the call is the way back, so a repeat shows its noise too.
        wants_noise = not survey.draft.has_shell and context.times_seen(action) > 0
        is_log = action.kind in (LOG, OTHER) or action.kinds - {"list"} == {LOG}
        if self.rules.policy != "dedupe" and not wants_noise:
            if is_log:
                survey.noise = find_noise(view, survey.kept)
            elif DIFF in action.kinds and not failed:
                survey.noise = find_generated(view, survey.kept, "\n".join([action.command, *context.instructions]))
        if failed:
            survey.kept |= failure_text(view, action, reported) - lines_of(survey.noise)
        survey.may_dedupe = True
        self._find_repeats(context, survey)
        if failed:
            survey.draft.note = "failed"
        elif self.rules.policy != "dedupe":
            survey.draft.note = self._reason_not_to_judge(context, survey, given)
            if not survey.draft.note:
                survey.spans = self._spans(context, survey)

    def _find_repeats(self, context: Context, survey: Survey) -> None:
        view, draft, noise = survey.view, survey.draft, lines_of(survey.noise)
        repeats = draft.worthwhile(context.visible.find(view, survey.kept | noise))
        if not survey.action.is_one_read and DIFF not in survey.action.kinds:  # Within a file, a twin is no repeat.
            inner, sources = find_inner_repeats(view, survey.kept, noise | lines_of(repeats))
            repeats += inner
            survey.kept |= sources
        survey.repeats = repeats
        survey.visible_lines = len(context.visible)

    def _reason_not_to_judge(self, context: Context, survey: Survey, given: Circumstances) -> str:
        if not given.may_judge:
            return "not judged"
        if sum(map(len, survey.result.parts)) < self.rules.min_judged_chars:
            return "too small to judge"
        if survey.view.is_partial:  # The part that was not looked at may say that it failed.
            return "too large to judge"
        if survey.action.signature in context.judged_signatures and not survey.action.polls:
            return "repeat of a cut call"
        return "read of an omitted range" if _reads_omitted_range(context, survey) else ""

    def _spans(self, context: Context, survey: Survey) -> list[Span]:
        view = survey.view
        spans = find_spans(view, survey.action, survey.kept | lines_of(survey.noise) | lines_of(survey.repeats))
        if READ not in survey.action.kinds or not context.judged_out:
            return spans
        # A command that names no range we can compare may still be a second look at what was left out.
        return [span for span in spans if not _was_judged_out(context, view.bodies[span.start : span.stop])]


def _was_judged_out(context: Context, lines: list[str]) -> bool:
    telling = [line for line in lines if len(line) >= 20]
    return 2 * sum(hash(line) in context.judged_out for line in telling) > len(telling)


def _reads_omitted_range(context: Context, survey: Survey) -> bool:
    for read in survey.action.reads:
        for earlier in context.cut_reads(read.path):
            gaps = earlier.gaps if earlier.has_file_numbers else [(earlier.read.first or 1, earlier.read.last or 10**9)]
            if any(first <= (read.last or last) and (read.first or first) <= last for first, last in gaps):
                return True
    return False


def _judged_cuts(survey: Survey, scores: Mapping[int, float], tolerance: Tolerance, taken: set[int]) -> list[Cut]:
    """The gaps that save most once risk and markers are paid for. Neighbouring spans share a marker."""
    view, by_line = survey.view, survey.line_scores
    scored: dict[int, tuple[float, float, float]] = {}
    spans = ((survey.spans[index], score) for index, score in sorted(scores.items()) if 0 <= index < len(survey.spans))
    for (start, stop), score in spans if by_line is None else (((at, at + 1), one) for at, one in by_line.items()):
        if (risk := tolerance.risk(score)) < inf:
            gain = view.size(start, stop) + 1 - risk
            scored.update(dict.fromkeys(range(start, stop), (score, risk / (stop - start), gain / (stop - start))))
    cuts = []
    for start, stop in view.runs(line for line in scored if line not in taken):
        if view.size(start, stop) < GAP_COST_CHARS:
            continue
        line_scores, risks, gains = zip(*(scored[line] for line in range(start, stop)), strict=True)
        for first, after in best_stretches(gains, GAP_COST_CHARS):
            score, risk = round(max(line_scores[first:after]), 6), sum(risks[first:after])
            cuts.append(Cut(start + first, start + after, JUDGE, "judged unneeded", score, risk))
    return cuts
