"""What people are asked for: which labels, and on which scale."""

from collections.abc import Sequence
from itertools import islice

from mlflow_judgekit.core.direction import SOME_SAY_PASS, directed, direction_needed, yes_no_scale
from mlflow_judgekit.core.errors import StoreError
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.judges.derived import criterion_named, listed_criteria, require_one_score
from mlflow_judgekit.judges.passing import declared_scale, lacks_direction
from mlflow_judgekit.judges.registry import judge_versions, latest_judges
from mlflow_judgekit.judges.rubric import criteria_as_labels
from mlflow_judgekit.labels.assessments import label_hints, labels_of
from mlflow_judgekit.labels.chunks import require_whole_replies
from mlflow_judgekit.labels.files.rows import scale_of
from mlflow_judgekit.labels.questions import registered_by_label
from mlflow_judgekit.labels.traces import PAGE, Selection, TraceStore
from mlflow_judgekit.study.direction import require_one_direction
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.evaluation.passing import with_direction
from mlflow_judgekit.study.job import StudiedJudge


def criteria_of_rubric(store: TraceStore, name: str) -> list[str]:
    """Return the label names of the registered rubric `name`, unless labels bear that name too."""
    judges = registered_by_label()
    is_one_score = name in judges and not listed_criteria(judges[name])
    listings = (criteria_as_labels(judge, name) for judge in judges.values())
    names = [] if is_one_score else next(filter(None, listings), [])
    recent = islice(store.search(Selection(), *label_hints(name)), PAGE) if names else ()
    return [] if any(labels_of(info, name) for info in recent) else names


def scale_to_ask_on(
    store: TraceStore,
    name: str,
    classes: Sequence[object] | None,
    passing: object,
    judges: Sequence[StudiedJudge] = (),
    evaluations: Sequence[Evaluation] = (),
) -> Scale:
    """Return the judge's scale, or else that of the labels so far, or else pass or fail."""
    listed = None if classes is None else scale_of([], classes)
    if listed and not listed.is_two_sided:
        return listed if passing is None else directed(listed, passing)
    if evaluations:
        return _shared_scale(evaluations, passing)
    judges = judges or latest_version(name)
    for judge in judges:
        require_one_score(judge.scorer)
        require_whole_replies(judge.scorer)
    if judges and (passing is not None or declared_scale(judges[0].scorer)):
        scale = _shared_scale(judges, passing)
        return scale if scale.is_two_sided else listed or scale
    if passing is not None:
        return directed(None, passing)
    recent = islice(store.search(Selection(), *label_hints(name)), PAGE)
    labels = [label.value for info in recent for label in labels_of(info, name)]
    # MLflow's UI stores booleans whatever the judge says, so only words show a yes/no question.
    words = yes_no_scale(label for label in labels if isinstance(label, str))
    is_open = bool(judges) and lacks_direction(judges[0].scorer)
    return listed or (words if is_open else None) or scale_of(labels, None)


def _shared_scale(sides: Sequence[StudiedJudge | Evaluation], passing: object) -> Scale:
    _, readers = with_direction(sides, passing)
    require_one_direction(readers)
    names = {reader.scale.kind: reader.name for reader in readers}
    if {"yes_no", "pass_fail"} <= names.keys():
        raise direction_needed(names["yes_no"], SOME_SAY_PASS)
    return readers[0].scale


def latest_version(name: str) -> list[StudiedJudge]:
    """Return the registered judge or criterion of this name, as a list of one or none."""
    try:
        versions = judge_versions(name)
        found = versions[-1] if versions else criterion_named(name, latest_judges())
        return [StudiedJudge(found)] if found else []
    except StoreError:
        # Labels often come before any judge, and some stores have no registry.
        return []
