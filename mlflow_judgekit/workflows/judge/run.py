"""Register judges, and look at their versions."""

from dataclasses import replace
from pathlib import Path

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.judges.derived import source_of
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.judges.passing import passing_of
from mlflow_judgekit.judges.registry import (
    judge_versions,
    latest_judges,
    load_judge,
    register_judge,
)
from mlflow_judgekit.judges.rubric import Rubric, read_judge_or_rubric
from mlflow_judgekit.study.candidates import load_candidate
from mlflow_judgekit.tracking.links import judge_url
from mlflow_judgekit.tracking.store import active_experiment_id
from mlflow_judgekit.workflows.judge.result import JudgeList, ShownJudge


def create_judge(path: Path, model: str | None = None) -> ShownJudge | JudgeList:
    found = read_judge_or_rubric(path, **({"model": model} if model else {}))
    if isinstance(found, Rubric):
        judges = {id(judge): judge for judge in map(source_of, found.register().values())}
        return JudgeList(list(map(_linked, judges.values())))
    return _register(found)


def adopt_judge(source: str, name: str | None = None) -> ShownJudge:
    """`source` is an alignment's run id, or an earlier version, as in "refund@1"."""
    candidate = load_judge(source) if "@" in source else load_candidate(source)
    return _register(copy_judge(candidate, name=name or candidate.name))


def show_judge(reference: str) -> ShownJudge:
    judge = load_judge(reference)
    status = Message("Registered.") if judge.scorer_version else Message("No version number.")
    return _shown(judge, status)


def list_judges(name: str | None = None) -> JudgeList:
    names = [load_judge(name).name] if name else sorted(judge.name for judge in latest_judges())
    return JudgeList([_linked(judge) for each in names for judge in judge_versions(each)])


def _register(judge: Scorer) -> ShownJudge:
    known = {earlier.scorer_version for earlier in judge_versions(judge.name)} - {None}
    registered = register_judge(judge)
    if registered.scorer_version in known:
        return _shown(registered, Message("Unchanged, so no new version."))
    return _shown(registered, Message("Registered."))


def _linked(registered: Scorer) -> JudgeInfo:
    info = identify(registered)
    url = judge_url(active_experiment_id(), info.name, info.version) if info.version else None
    return replace(info, url=url)


def _shown(judge: Scorer, status: str) -> ShownJudge:
    info = _linked(judge)
    return ShownJudge(
        name=info.name,
        version=info.version,
        digest=info.digest,
        model=info.model,
        instructions=info.prompt,
        passing=passing_of(judge),
        status=status,
        url=info.url,
    )
