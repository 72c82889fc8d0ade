"""Labels from traces, however people made them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from mlflow.entities import Trace, TraceInfo

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.garbage import fewer_collections
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skip, Skipped, tally
from mlflow_judgekit.core.step import import_step, option, step
from mlflow_judgekit.labels.assessments import case_of, is_human, is_valid, labels_of, reply_info
from mlflow_judgekit.labels.browsing import browsing_changes
from mlflow_judgekit.labels.cells import is_blank
from mlflow_judgekit.labels.file_pools import with_file_pools
from mlflow_judgekit.labels.files.reading import MAX_ROWS
from mlflow_judgekit.labels.files.table import listed
from mlflow_judgekit.labels.labelset import LabelSet, require_name
from mlflow_judgekit.labels.marks import IMPORTED, TURNS_SEEN, awaited_tag, is_traffic
from mlflow_judgekit.labels.picks import with_changes, with_fair_picks
from mlflow_judgekit.labels.ranks import labels_name
from mlflow_judgekit.labels.reimports import join_split_cases
from mlflow_judgekit.labels.searching import search_labelled
from mlflow_judgekit.labels.sessions import labelled_sessions
from mlflow_judgekit.labels.traces import Moment, Selection, TraceStore
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

# Up to this many, each case keeps its trace. Beyond it, a scorer that reads spans fetches them.
KEPT_TRACES = 1_000
_SEARCHED_FOR_NAMES = 2_000
NO_OUTPUTS = (
    Message("Traces without outputs"),
    Message("Record the reply as the outputs of the root span."),
)
NO_SPANS = (
    Message("Traces whose spans are missing"),
    Message(
        "If an import was interrupted, run it again. If the trace is still running, wait for it."
    ),
)
_EMPTY = (
    Message("Rows or traces with neither a question nor an answer"),
    Message("Fill them in, or remove them."),
)
NOT_TRAFFIC = (
    Message("Rows imported from label files, which are not the app's traffic"),
    Message("To score those rows, give their file."),
)


@with_language
def load_labels(
    name: str,
    *,
    tags: Mapping[str, Any] | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    filter_string: str | None = None,
    experiment_id: str | None = None,
    locations: Sequence[str] | None = None,
) -> LabelSet:
    """Load people's labels of one name from MLflow, oldest trace first.

    Args:
        name: The labels' name, which is the judge's.
        tags: Only traces with all these tags.
        since: Only traces from this date, time, or age such as "7d".
        until: Only traces before this date, time or age.
        filter_string: A further filter, as for `mlflow.search_traces`.
        experiment_id: The experiment to read. By default, the active one.
        locations: Other places that hold its traces, as for `mlflow.search_traces`.

    Returns:
        A `LabelSet`. Its `skipped` counts what looked like a label but could not be used.

    Example:
        >>> labels = jk.load_labels("refund_policy", tags={"split": "train"}, since="30d")
    """
    require_name(name)
    selection = Selection(tags, since, until, filter_string)
    with store_errors():
        store = TraceStore(experiment_id or active_experiment_id(), locations)
        with store.only_reading():
            labels = find_labels(store, name, selection)
        if not labels:
            latest = islice(store.search(Selection()), _SEARCHED_FOR_NAMES)
            experiment = store.client.public.get_experiment(store.experiment_id).name
            cause = Message(
                "There are no labels named {name!r} in the experiment {experiment!r}.",
                name=name,
                experiment=experiment,
            )
            if selection != Selection():
                cause = Message(
                    "There are no labels named {name!r} in the experiment {experiment!r} that "
                    "match the filters.",
                    name=name,
                    experiment=experiment,
                )
            raise _no_labels(name, cause, labels.skipped, latest)
    return replace(labels, is_part=selection != Selection(since=since))


@fewer_collections()
def find_labels(store: TraceStore, name: str, selection: Selection) -> LabelSet:
    """As `load_labels`, but the set may be empty."""
    awaited = awaited_tag(name)
    skips: Counter[Skip] = Counter()
    searches = chain(
        search_labelled(store, name, selection),
        store.search(selection, f"tags.`{awaited}` = 'true'"),
    )
    found = {info.trace_id: info for info in searches}
    wanted = {
        key: info
        for key, info in found.items()
        if labels_of(info, name, skips)
        or (awaited in info.tags and TURNS_SEEN not in info.trace_metadata)
    }
    sessions = labelled_sessions(store, name, found.values(), skips)
    loaded = cases_at(store, _oldest_first(wanted.values()), name, skips, unanswered=True)
    # Only its spans can show that none of a trace's labels is on the reply.
    cases = [case for case in loaded.examples if case.labels or awaited in wanted[case.id].tags]
    return replace(loaded, examples=_as_evidence(store, name, cases, found.values(), sessions))


def load_traffic(name: str | None, selection: Selection, limit: int | None = None) -> LabelSet:
    """Load the active experiment's traffic, labelled or not. `limit` keeps the newest traces."""
    skips: Counter[Skip] = Counter()
    with store_errors():
        store = TraceStore(active_experiment_id())
        # An app's answers are all sent to a judge, whereas labelled traffic may be sampled.
        is_capped = name is None and limit is None
        infos = _find_traffic(store, selection, MAX_ROWS + 1 if is_capped else limit, skips)
        if name is None and len(infos) > MAX_ROWS:
            raise InputError(
                "Over {limit:,} traces match. Narrow them, or use score_spark.", limit=MAX_ROWS
            )
        found = cases_at(store, infos, name, skips)
        return replace(found, examples=_as_evidence(store, name, found.examples, infos))


def _find_traffic(
    store: TraceStore, selection: Selection, limit: int | None, skips: Counter[Skip]
) -> list[TraceInfo]:
    """Return the app's newest traces, oldest first. Imported rows serve only if it has none."""
    if limit is not None:
        require_count("limit", limit)
    own: list[TraceInfo] = []
    imported: list[TraceInfo] = []
    for info in filter(is_traffic, store.search(selection)):
        (imported if IMPORTED in info.tags else own).append(info)
        if len(own) == limit:
            break
    skips[NOT_TRAFFIC] += len(imported) if own else 0
    return _oldest_first(own or imported[:limit])


def cases_from_traces(traces: Iterable[Trace], name: str | None, *, need_labels: bool) -> LabelSet:
    """Read traces that are already in memory."""
    unique = _whole_traces(traces)
    skips: Counter[Skip] = Counter()
    for trace in unique if name else ():
        labels_of(trace.info, str(name), skips)
    by_experiment = defaultdict(list)
    for trace in unique:
        by_experiment[trace.info.experiment_id].append(trace)
    cases: dict[str, Case] = {}
    sessions: list[Case] = []
    for experiment_id, own in by_experiment.items():
        with store_errors():
            store = TraceStore(experiment_id or active_experiment_id())
            read = read_traces(own, name, skips, keep=True, unanswered=need_labels)
            infos = [trace.info for trace in own]
            whole = labelled_sessions(store, str(name), infos, skips) if need_labels else []
            settled = _as_evidence(store, name, read, infos, whole)
            cases |= {case.id: case for case in settled if not case.turns}
            sessions += [case for case in settled if case.turns]
    replies = [cases[t.info.trace_id] for t in unique if t.info.trace_id in cases]
    found = LabelSet(
        name=name or "",
        examples=(*replies, *sessions),
        skipped=tally(skips),
        experiment_id=next(iter(by_experiment)) if len(by_experiment) == 1 else None,
    )
    if need_labels and not found:
        cause = Message("There are no labels named {name!r} in these traces.", name=name)
        raise _no_labels(name or "", cause, found.skipped, (trace.info for trace in unique))
    return found


def _as_evidence(
    store: TraceStore,
    name: str | None,
    cases: Sequence[Case],
    infos: Iterable[TraceInfo],
    sessions: Sequence[Case] = (),
) -> tuple[Case, ...]:
    """Settle what no single trace shows: whether its label is fair, and whether it has a twin."""
    if name is None:
        return tuple(cases)
    by_id = {info.trace_id: info for info in infos}
    replies = join_split_cases(store, name, with_picks_settled(store, name, cases), by_id)
    return with_changes([*replies, *sessions], browsing_changes(store, name, by_id.values()))


def with_picks_settled(store: TraceStore, name: str, cases: Sequence[Case]) -> tuple[Case, ...]:
    """Apply the pools of traces, and then those of files."""

    def load(since_ms: int) -> Sequence[Case]:
        found = search_labelled(store, name, Selection())
        infos = [info for info in found if info.request_time >= since_ms and labels_of(info, name)]
        return [case for case in cases_at(store, infos, name, Counter()).examples if case.labels]

    fair = with_fair_picks(store, name, cases)
    return with_file_pools(store.experiment_id, name, fair, load)


def _whole_traces(traces: Iterable[Trace]) -> list[Trace]:
    """Return each trace once, with its spans."""
    unique = list({trace.info.trace_id: trace for trace in traces}.values())
    if bare := [trace.info for trace in unique if not trace.data.spans]:
        # A search with include_spans=False gives such traces.
        with store_errors():
            store = TraceStore(bare[0].experiment_id or active_experiment_id())
            fetched = {trace.info.trace_id: trace for trace in store.with_spans(bare)}
        unique = [fetched.get(trace.info.trace_id, trace) for trace in unique]
    return unique


def cases_at(
    store: TraceStore,
    infos: Sequence[TraceInfo],
    name: str | None,
    skips: Counter[Skip],
    *,
    unanswered: bool = False,
) -> LabelSet:
    before = skips.total()
    keep = len(infos) <= KEPT_TRACES
    cases = read_traces(store.with_spans(infos), name, skips, keep=keep, unanswered=unanswered)
    skips[NO_SPANS] += len(infos) - len(cases) - (skips.total() - before)
    return LabelSet(
        name=name or "",
        examples=cases,
        skipped=tally(skips),
        experiment_id=store.experiment_id,
    )


def read_traces(
    traces: Iterable[Trace],
    name: str | None,
    skips: Counter[Skip],
    *,
    keep: bool,
    unanswered: bool = False,
) -> tuple[Case, ...]:
    """With a label's name, a trace without a reply is left out unless `unanswered` is set."""
    if name is None:
        return keep_answers((case_of(trace, None, keep=keep) for trace in traces), skips)
    cases = []
    for trace in traces:
        reply_info(trace, name, skips)
        case = case_of(trace, name, keep=keep)
        if case.outputs is not None or (unanswered and trace.data.spans):
            cases.append(case)
        else:
            skips[NO_OUTPUTS] += 1
    return tuple(cases)


def keep_answers(cases: Iterable[Case], skips: Counter[Skip]) -> tuple[Case, ...]:
    """Keep a question that the app did not answer, with `outputs` of None, as it is a failure."""
    kept = []
    for case in cases:
        if not is_blank(case.outputs):
            kept.append(case)
        elif is_blank(case.inputs):
            skips[_EMPTY] += 1
        else:
            kept.append(replace(case, outputs=None))
    return tuple(kept)


def _oldest_first(infos: Iterable[TraceInfo]) -> list[TraceInfo]:
    return sorted(infos, key=lambda info: (info.request_time, info.trace_id))


def only_label_name() -> str:
    """Return the name of the active experiment's labels, if they all have the same."""
    with store_errors():
        infos = TraceStore(active_experiment_id()).search(Selection())
        names = _label_names(islice(infos, _SEARCHED_FOR_NAMES))
    if not names:
        raise InputError(
            "The experiment's latest traces have no labels. Give {name}.",
            name=option("name", "NAME"),
        )
    if len(names) > 1:
        raise InputError(
            "The experiment's latest traces have labels named {names}. Give {name}.",
            names=listed(names),
            name=option("name", "NAME"),
        )
    return names[0]


def _label_names(infos: Iterable[TraceInfo]) -> list[str]:
    names = Counter(
        labels_name(found.name)
        for info in infos
        for found in info.assessments
        if is_human(found) and is_valid(found) and not found.name.startswith("mlflow.")
    )
    return [name for name, _ in names.most_common()]


def _no_labels(
    name: str, cause: Message, skipped: Sequence[Skipped], infos: Iterable[TraceInfo]
) -> InputError:
    others = None
    # Where the name is right and the filters are not, other names are no help.
    if (names := _label_names(infos)) and name not in names:
        others = Message(
            "The label names there are {names}. {labels} picks one.",
            names=listed(names),
            labels=option("labels"),
        )
    remedy = Message(
        "To add labels, run {load} or {review}, or add feedback of that name in the MLflow UI.",
        load=import_step(name),
        review=step("review", name),
    )
    return InputError(joined(cause, *map(str, skipped), others, remedy, separator="\n"))
