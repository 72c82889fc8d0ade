"""What a judge's history shows."""

from collections.abc import Sequence
from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import step
from mlflow_judgekit.report import document as d
from mlflow_judgekit.report.figures import estimate, span
from mlflow_judgekit.report.opening import with_answer
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import MEASURE_AXES
from mlflow_judgekit.report.steps import where_all_are
from mlflow_judgekit.study.blocks import basis_note, judge_link
from mlflow_judgekit.study.evaluation.view import opening
from mlflow_judgekit.study.watches import PastWatch
from mlflow_judgekit.tracking.runs import started_at
from mlflow_judgekit.workflows.history.result import Entry, History
from mlflow_judgekit.workflows.history.watches import (
    in_order,
    new_drift,
    unaccepted_drift,
    watch_blocks,
)


@view.register
def _document(result: History) -> d.Document:
    title, entries = Message("History of {name}", name=result.name), result.evaluations
    if not entries:
        text, advice = Message("It has not been evaluated yet."), Message("Evaluate it:")
        return d.Document(title, [d.Headline(text, "unsure", advice, result.evaluate or "")])
    points, marks = _timeline(result)
    axis = MEASURE_AXES[entries[-1].evidence.measure if entries[-1].evidence else "kappa"]
    blocks: list[d.Block] = [
        _headline(result),
        *_caveats(result),
        *_comparison_note(entries),
        d.PointFigure(
            Message("Kappa by evaluation"),
            Message("version and date"),
            axis,
            points,
            marks=marks,
        ),
    ]
    if any(entry.labels_changed for entry in entries):
        note = Message("Kappas on either side of a change of labels cannot be compared.")
        blocks.append(d.Note(note))
    if changed := [entry for entry in entries if entry.model_changed or entry.fingerprint_changed]:
        note = Message(
            "In the evaluation of {date}, the provider reported {names}.",
            date=changed[-1].date[:10],
            names=", ".join([*changed[-1].reported.models, *changed[-1].reported.fingerprints]),
        )
        blocks.append(d.Note(note))
    latest = judge_link(f"{result.name} v{entries[-1].version}", entries[-1].judge_url)
    return d.Document(title, [*blocks, _table(entries), *watch_blocks(result), *latest])


def _timeline(result: History) -> tuple[list[d.Point], list[tuple[str, int]]]:
    """Return a point for each evaluation, and for each watch at which drift began."""
    points: list[d.Point] = []
    marks: list[tuple[str, int]] = []
    for event in in_order(result):
        if isinstance(event, Entry):
            if event.is_repeat:
                continue
            points.append(_point(event, _version(event, result.evaluations)))
            names = {
                Message("labels changed"): event.labels_changed,
                Message("model changed"): event.model_changed,
                Message("provider's set-up changed"): event.fingerprint_changed
                and not event.model_changed,
            }
            marks += [(name, len(points) - 1) for name, applies in names.items() if applies]
        elif drift := new_drift(event, result.watches):
            mark, kappa = drift
            place = f"{_version(event, result.evaluations)}\n{event.date[:10]}"
            points.append(d.Point(place, kappa, label=Message("watch"), hollow=True))
            marks.append((mark, len(points) - 1))
    return points, marks


def _headline(result: History) -> d.Headline:
    latest, evaluate = result.latest, result.evaluate or ""

    def not_known(text: Message) -> d.Headline:
        return with_answer(d.Headline(text, "unsure", Message("Evaluate it:"), evaluate), None)

    if drifted := _standing_drift(result):
        alarm = Message("The watch of {date} found drift.", date=drifted.date[:10])
        advice = Message("Read the report of its run. To accept the change, evaluate the judge:")
        return with_answer(d.Headline(alarm, "bad", advice, evaluate), None)
    if not result.is_in_service:
        return not_known(Message("The version in service has not been evaluated yet."))
    if latest is None:
        return not_known(Message("The details of its latest evaluation can no longer be read."))
    judge, date = latest.evaluation.judge.label, started_at(latest.run)[:10]
    lead = Message("{judge} was last evaluated on {date}.", judge=judge, date=date)
    if latest.newer_part and not latest.is_part:
        lead = Message("{judge} was last evaluated in full on {date}.", judge=judge, date=date)
    part = Message("That covered only a part of the labels, such as one tag.")
    found = opening(latest.evaluation)
    return replace(found, text=joined(lead, part if latest.is_part else None, found.text))


def _standing_drift(result: History) -> PastWatch | None:
    """An evaluation of a draft accepts no drift of the judge in service."""
    own = result.latest if result.is_in_service else None
    return unaccepted_drift(result) or (own.outdated_by if own else None)


def _caveats(result: History) -> list[d.Block]:
    """Say what the figures in the headline rest on, where it gives any."""
    if result.latest is None or not result.is_in_service or _standing_drift(result):
        return []
    return basis_note(result.latest.evaluation.basis)


def _comparison_note(evaluations: Sequence[Entry]) -> list[d.Block]:
    *earlier, last = (entry for entry in evaluations if not entry.is_repeat)
    rivals = [
        e for e in earlier if e.digest != last.digest and e.labels_digest == last.labels_digest
    ]
    if not rivals or last.evidence is None:
        return []
    text = Message(
        "To test whether {new} is better than {old}, with no model call, run {compare}.",
        new=_version(last, evaluations),
        old=_version(rivals[-1], evaluations),
        compare=step("compare", rivals[-1].run_id, last.run_id),
    )
    return [d.Note(text)]


def _version(entry: Entry | PastWatch, entries: Sequence[Entry]) -> str:
    """Name a judge by its digest where it has no number, or a deleted version had the same one."""
    if entry.version is None:
        return entry.digest[:6]
    reused = any(e.version == entry.version and e.digest != entry.digest for e in entries)
    return f"v{entry.version} {entry.digest[:4]}" if reused else f"v{entry.version}"


def _point(entry: Entry, version: str) -> d.Point:
    place = f"{version}\n{entry.date[:10]}"
    if (fair := entry.evidence) is None:
        label = Message("learned from") if entry.seen else Message("hard traces")
        return d.Point(place, entry.kappa, entry.kappa_low, entry.kappa_high, label, hollow=True)
    if entry.basis == "hand_edited":
        return d.Point(
            place, fair.kappa, fair.low, fair.high, Message("edited by hand"), hollow=True
        )
    return d.Point(
        place, fair.kappa, fair.low, fair.high, Message("unseen traces") if entry.seen else ""
    )


def _table(entries: Sequence[Entry]) -> d.Table:
    optional = (
        Message("95% interval"),
        Message("Kappa on unseen traces"),
        Message("Note"),
        Message("Model"),
    )
    columns = (
        *(Message("When (UTC)"), Message("Version"), Message("Traces"), Message("Kappa")),
        *(*optional, Message("Run")),
    )
    rows = [_row(entry, _version(entry, entries)) for entry in reversed(entries)]
    is_marked = any(entry.seen for entry in entries)
    caption = Message("* Includes traces that the judge learned from.") if is_marked else ""
    whole = where_all_are()
    return d.Table(Message("Evaluations, newest first"), columns, rows, caption, whole, optional)


def _other_names(entry: Entry) -> list[str]:
    """Return the reported names that say more than the judge's own `model` does."""
    return [name for name in entry.reported.models if not str(entry.model).endswith(f"/{name}")]


def _row(entry: Entry, version: str) -> list[d.Cell]:
    fair = entry.evidence
    notes = {
        Message("Labels changed."): entry.labels_changed,
        Message("The provider reports another model."): entry.model_changed,
        Message("The provider reports another set-up."): entry.fingerprint_changed
        and not entry.model_changed,
        Message("Learned from {seen:,}.", seen=entry.seen): entry.seen,
        Message("Reused verdicts."): entry.reused,
        Message("Hard traces only."): entry.only_picked,
        Message("Edited by hand on these traces."): entry.basis == "hand_edited",
        Message("Weighted kappa."): fair and fair.measure == "kappa_weighted",
    }
    kappa, low, high = entry.kappa, entry.kappa_low, entry.kappa_high
    if fair and not entry.seen:
        kappa, low, high = fair.kappa, fair.low, fair.high
    return [
        entry.date[:16].replace("T", " "),
        d.Link(version, entry.judge_url),
        entry.n,
        joined(estimate(kappa, None, None), "*" if entry.seen else None),
        span(low, high),
        estimate(fair.kappa, fair.low, fair.high) if fair and entry.seen else "",
        joined(*(note for note, applies in notes.items() if applies)),
        joined(entry.model, *(f"({name})" for name in _other_names(entry))) or None,
        d.Link(entry.run_id, entry.url),
    ]
