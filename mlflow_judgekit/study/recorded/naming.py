"""The judge that a name stands for, where its recorded verdicts are all that is needed."""

from collections.abc import Callable
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError, StoreError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import option
from mlflow_judgekit.judges.registry import resolve_judge
from mlflow_judgekit.judges.rubric import resolve_judge_or_rubric
from mlflow_judgekit.study.recorded.versions import Namesakes, Version, could_be


def how_to_record() -> Message:
    return Message(
        "Monitoring and mlflow.genai.evaluate record verdicts on traces, under the judge's name. "
        "To call the judge instead, drop {recorded}.",
        recorded=option("recorded", True),
    )


def judge_named(reference: str, named: Callable[[str], Namesakes]) -> Any:
    """Return the reference itself if the registry can serve it, and otherwise a stand-in."""
    if reference.lower().endswith((".yaml", ".yml")):
        return reference
    if registered := _registered(reference):
        is_latest = isinstance(registered, Scorer) and registered.name == reference
        return (is_latest and _of_unknown_version(named(reference), registered)) or reference
    if (namesakes := named(reference)).recorded:
        return namesakes.unseen(max(namesakes.recorded, key=lambda found: found.version or 0))
    name, _, version = reference.rpartition("@")
    if name and (namesakes := named(name)).recorded:
        references = {namesakes.reference_to(found): found for found in namesakes.recorded[::-1]}
        if found := references.get(f"{name}@{version.removeprefix('v')}"):
            return namesakes.unseen(found)
        raise InputError(
            "No recorded verdict is by {reference}. The traces have those of {others}.",
            reference=reference,
            others=", ".join(sorted(references)),
        )
    problem = Message(
        "No judge named {name!r} is registered in this experiment, and no trace has a judge's "
        "feedback of that name. Check the name and MLFLOW_EXPERIMENT_NAME. If your own code logs "
        "the verdicts, give them the source type LLM_JUDGE.",
        name=reference,
    )
    raise InputError(joined(problem, how_to_record()))


def _registered(reference: str) -> Any:
    for resolve in (resolve_judge, resolve_judge_or_rubric):
        try:
            return resolve(reference)
        except (InputError, StoreError):
            continue
    return None


def _of_unknown_version(namesakes: Namesakes, latest: Scorer) -> Scorer | None:
    """Verdicts that do not say which version gave them are graded, but as no version's."""
    if any(map(Version(namesakes, latest).gave, namesakes.latest_first())):
        return None
    possible = (found for found in namesakes.recorded if could_be(found, latest))
    versions = [Version(namesakes, judge) for judge in namesakes.registered]
    unclaimed = (found for found in possible if not any(each.gave(found) for each in versions))
    return next(map(namesakes.unseen, unclaimed), None)
