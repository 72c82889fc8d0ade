"""Registered judges and their versions, in the active experiment."""

import dataclasses
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from mlflow.exceptions import MlflowException
from mlflow.genai.scorers import Scorer, get_scorer, list_scorers

from mlflow_judgekit.core.errors import InputError, StoreError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.step import is_terminal, register_step
from mlflow_judgekit.judges.copying import require_known_address
from mlflow_judgekit.judges.derived import DerivedJudge, criterion_named
from mlflow_judgekit.judges.identity import bytecode_digest, has_digest, identify, places_of_secrets
from mlflow_judgekit.judges.judge_file import read_judge
from mlflow_judgekit.judges.parts import address_of, parts_of
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.elsewhere import where_else_to_look
from mlflow_judgekit.tracking.links import judge_url
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

JudgeLike = Scorer | str | Path
_NOT_THERE = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "ENDPOINT_NOT_FOUND", "FEATURE_DISABLED")


def register_judge(judge: JudgeLike) -> Scorer:
    """Register a judge in the active experiment. Unchanged content makes no new version.

    Monitoring runs a judge's latest version, so this puts it into service. The link to the
    version's page in MLflow is printed to standard error.

    Args:
        judge: An MLflow scorer, a registered name such as "refund@2", or a YAML file's path.

    Returns:
        The registered judge, with its number in `scorer_version`.

    Example:
        >>> jk.register_judge("refund.yaml").scorer_version
        1
    """
    registered = _register(resolve_judge(judge))
    # A command gives the link in its report.
    if not is_terminal():
        _print_link(registered)
    return registered


def _print_link(judge: Scorer) -> None:
    if url := judge_url(active_experiment_id(), judge.name, judge.scorer_version):
        title = Message("Judge {judge} in MLflow", judge=identify(judge).label)
        print(f"{title}: {url}", file=sys.stderr)


def _register(judge: Scorer) -> Scorer:
    require_registrable(judge)
    with store_errors():
        latest = _find(judge.name, None)
        if latest is not None and _same(latest, judge):
            return latest
        try:
            return judge.register(experiment_id=active_experiment_id())
        except (MlflowException, ValueError) as error:
            raise StoreError(
                "MLflow did not register {name!r}: {reason}", name=judge.name, reason=error
            ) from error


def require_registrable(judge: Scorer) -> None:
    if isinstance(judge, DerivedJudge):
        raise InputError(
            "MLflow cannot store a threshold, or one criterion of a judge, as {name!r} would need. "
            "Register the judge that gives the score, or its whole rubric.",
            name=judge.name,
        )
    require_known_address(judge)
    if any(any(address_of(part)) for part in parts_of(judge)):
        raise InputError(
            "{name!r} has a base_url or extra_headers. MLflow drops both on registering, so the "
            "registered judge would call the provider's public address. Use it unregistered "
            "(commands take a YAML file in place of a name), or give the address through "
            "OPENAI_BASE_URL or a gateway:/ endpoint.",
            name=judge.name,
        )
    if places := places_of_secrets(judge):
        raise InputError(
            "{name!r} has a key in {place}, and registering would store it for all to read. Give "
            "the key through the environment instead.",
            name=judge.name,
            place=re.sub(r"^\w+_data\.", "", places[0]),
        )


def load_judge(reference: str | Path) -> Scorer:
    """Load a registered judge, or build the one in a YAML file.

    Args:
        reference: "name" for the latest version, "name@2" for that version, or a file's path.

    Returns:
        The judge.

    Example:
        >>> judge = jk.load_judge("refund@2")
    """
    text = str(reference)
    if isinstance(reference, Path) or text.lower().endswith((".yaml", ".yml")):
        return read_judge(reference)
    name, at, number = text.rpartition("@")
    number = number.removeprefix("v")
    numbered = at and number.isdecimal() and len(number) < 10
    name, version = (name, int(number)) if numbered else (text, None)
    with store_errors():
        judge = _find(name, None)
        if judge is None and numbered and (judge := _find(text, None)):
            return judge  # Its own name ends like a version.
        if judge is None and (criterion := criterion_named(text, latest_judges())):
            return criterion
        if judge is None:
            known = ", ".join(sorted(judge.name for judge in latest_judges()))
            if not known:
                raise InputError(
                    "No judge named {name!r} is registered in this experiment, nor is any other. "
                    "Register it with {register}. {elsewhere}",
                    register=register_step(),
                    elsewhere=where_else_to_look(),
                    name=name,
                )
            raise InputError(
                "No judge named {name!r} is registered in this experiment (it has: {known}). Name "
                "one of those, register it with {register}, or check MLFLOW_EXPERIMENT_NAME.",
                register=register_step(),
                name=name,
                known=known,
            )
        if version in (None, judge.scorer_version):
            return judge
        judge = _find(name, version) if version else None
        if judge is None:
            known = ", ".join(
                str(j.scorer_version) for j in judge_versions(name) if j.scorer_version
            )
            if not known:
                raise InputError(
                    "{name!r} has no version {version}. This store keeps one unnumbered version, "
                    "so give the name alone.",
                    name=name,
                    version=version,
                )
            raise InputError(
                "{name!r} has no version {version}. Its versions are: {known}.",
                name=name,
                version=version,
                known=known,
            )
        return judge


def resolve_judge(judge: JudgeLike) -> Scorer:
    if isinstance(judge, str | Path):
        return load_judge(judge)
    if isinstance(judge, Mapping) and judge:
        raise InputError(
            "A rubric is one judge for each criterion. Pass one of them, such as "
            "rubric[{criterion!r}]; rubric.register() registers them all.",
            criterion=next(iter(judge)),
        )
    if not isinstance(judge, Scorer):
        raise InputError(
            "A judge must be an MLflow scorer or a registered name, not a {kind}. Wrap a function "
            "with @mlflow.genai.scorer.",
            kind=type(judge).__name__,
        )
    return judge


def latest_judges() -> list[Scorer]:
    with store_errors():
        judges: list[Scorer] = list_scorers(experiment_id=active_experiment_id())
        return judges


def is_registered(name: str) -> bool:
    """Say whether a judge, or a criterion of one, has this name."""
    try:
        judges = latest_judges()
    except StoreError:
        return False
    return any(judge.name == name for judge in judges) or bool(criterion_named(name, judges))


def latest_number(name: str) -> int | None:
    """Return the number of the version that monitoring runs, if the store has one."""
    try:
        with store_errors():
            latest = _find(name, None)
    except StoreError:
        return None
    return latest.scorer_version if latest else None


def judge_versions(name: str) -> list[Scorer]:
    """List the registered versions of a judge in the active experiment.

    Args:
        name: The judge's name.

    Returns:
        The versions, oldest first. The list is empty if no judge has this name.

    Example:
        >>> [judge.scorer_version for judge in jk.judge_versions("refund")]
        [1, 2]
    """
    with store_errors():
        list_versions = compat.find("scorer_versions")
        if list_versions is None:
            return _versions_one_by_one(name)
        try:
            found = list_versions(name=name, experiment_id=active_experiment_id())
        except MlflowException as error:
            if error.error_code not in _NOT_THERE:
                raise
            # A workspace without versioning still has the current judge.
            latest = _find(name, None)
            return [] if latest is None else [latest]
    return [judge for judge, _ in sorted(found, key=lambda pair: pair[1])]


def _versions_one_by_one(name: str) -> list[Scorer]:
    if (latest := _find(name, None)) is None:
        return []
    earlier = (_find(name, version) for version in range(1, latest.scorer_version or 1))
    return [*(judge for judge in earlier if judge is not None), latest]


def identify_registered(judge: Scorer) -> JudgeInfo:
    """Identify `judge`, with the number of the registered version that it equals, if any."""
    info = identify(judge)
    if info.version is not None:
        return with_version_url(info)
    try:
        versions = judge_versions(judge.name)
    except StoreError:
        # Some stores have no registry, and the digest identifies the judge without a number.
        return info
    # A function that was loaded back has no source, so only its bytecode can be compared.
    own = bytecode_digest(judge) if versions else None
    equal = [other.scorer_version for other in versions if bytecode_digest(other) == own]
    if not equal:
        return info
    url = judge_url(active_experiment_id(), info.name, equal[-1])
    return dataclasses.replace(info, version=equal[-1], url=url)


def version_url(
    name: str, version: int | None, digest: str, experiment_id: str | None = None
) -> str | None:
    """Link to a version if it is still the judge with this digest, and not a later namesake."""
    if version is None:
        return None
    try:
        with store_errors():
            experiment_id = experiment_id or active_experiment_id()
            url = judge_url(experiment_id, name, version)
            registered = _find(name, version, experiment_id) if url else None
    except StoreError:
        # Someone who may read runs may not be allowed to read judges.
        return None
    return url if registered is not None and has_digest(registered, digest) else None


def with_version_url(info: JudgeInfo, experiment_id: str | None = None) -> JudgeInfo:
    url = version_url(info.name, info.version, info.digest, experiment_id)
    return dataclasses.replace(info, url=url)


def _same(first: Scorer, second: Scorer) -> bool:
    # Not by digest: a function that was loaded back has lost the values that it captured.
    one, other = (dict(judge.model_dump(), mlflow_version=None) for judge in (first, second))
    return one == other


def _find(name: str, version: int | None, experiment_id: str | None = None) -> Scorer | None:
    experiment_id = experiment_id or active_experiment_id()
    try:
        found: Scorer = get_scorer(name=name, version=version, experiment_id=experiment_id)
    except MlflowException as error:
        if error.error_code in _NOT_THERE:
            return None
        raise
    return found
