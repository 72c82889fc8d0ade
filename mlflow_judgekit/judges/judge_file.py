"""A judge's YAML file: the arguments of `policy_judge`, or those of `make_judge`."""

from pathlib import Path
from types import GenericAlias
from typing import Any, Literal, get_args, get_origin

from mlflow.genai.judges import Judge
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.models import leaves_local_model
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.core.step import Expression, call, either
from mlflow_judgekit.judges.carried import packed_in, with_record, without_record
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.judges.parts import address_of
from mlflow_judgekit.judges.passing import passing_of, with_passing, without_passing
from mlflow_judgekit.judges.policy import build_judge, policy_judge
from mlflow_judgekit.judges.yaml_file import read_yaml

_SIMPLE_TYPES: dict[str, Any] = {"bool": bool, "int": int, "float": float, "str": str}
# Every type that `make_judge` takes, but for `Literal`, which a file gives as a list.
_TYPES = {
    name: form
    for simple, kind in _SIMPLE_TYPES.items()
    for name, form in {
        simple: kind,
        f"{simple} | None": kind | None,
        f"list[{simple}]": GenericAlias(list, kind),
        f"dict[str, {simple}]": GenericAlias(dict, (str, kind)),
    }.items()
}


def read_judge(path: str | Path, **overrides: Any) -> Judge:
    """Build the judge in a YAML file."""
    settings = read_settings(path, **overrides)
    if "criteria" in settings:
        rubric = call("load_rubric", path).code
        raise InputError(
            "{path} is a rubric, which is one judge for each criterion. Register them with "
            "{register}, then name one, such as {name}_accuracy.",
            path=path,
            register=either(Expression(f"{rubric}.register()"), "judge", "create", str(path)),
            name=settings["name"],
        )
    return judge_from(settings)


def read_settings(path: str | Path, **overrides: Any) -> dict[str, Any]:
    """Return the keys of a judge's YAML file, which has a name and a model at least."""
    policy = read_yaml(path)
    if not isinstance(policy, dict):
        raise InputError(
            "{path} must hold keys: name, model, and rules, fail_if or instructions.", path=path
        )
    arguments = {str(key).strip().lower(): value for key, value in policy.items()}
    if "model" in overrides and leaves_local_model(arguments.get("model"), overrides["model"]):
        arguments.pop("temperature", None)
    arguments |= overrides
    for key in ("name", "model"):
        if not arguments.get(key):
            raise InputError(
                "{path} has no {key}. Add a line that starts with '{key}:'.", path=path, key=key
            )
    return arguments


def judge_from(settings: dict[str, Any]) -> Judge:
    """Build the judge that a file's keys describe."""
    arguments = dict(settings)
    passing, record = arguments.pop("passing", None), arguments.pop("learned_from", None)
    _require_text(arguments.get("description"), "description")
    _require_text(record, "learned_from")
    if "feedback_value_type" in arguments:
        arguments["feedback_value_type"] = _read_type(arguments["feedback_value_type"])
    judge = _from_prompt(arguments) if "instructions" in arguments else policy_judge(**arguments)
    judge = with_passing(judge, passing)
    if not record:
        return judge
    return copy_judge(judge, description=with_record(judge.description, "".join(record.split())))


def settings_of(judge: Scorer) -> dict[str, Any]:
    """Return the keys from which `judge_from` builds this `make_judge` judge again."""
    dump = judge.model_dump()
    arguments = dict(dump["instructions_judge_pydantic_data"])
    arguments.pop("feedback_value_type", None)
    prompt = arguments.pop("instructions")
    settings = {
        "name": judge.name,
        "description": without_passing(without_record(judge.description)),
        **arguments,
        "base_url": address_of(judge)[0],
        "session_level": dump.get("session_level"),
        "feedback_value_type": _written_type(getattr(judge, "feedback_value_type", str)),
        "passing": passing_of(judge),
        "instructions": prompt,
        "learned_from": packed_in(judge.description),
    }
    return {key: plain(value) for key, value in settings.items() if value is not None}


def _from_prompt(arguments: dict[str, Any]) -> Judge:
    if stray := [key for key in ("rules", "fail_if", "fields") if key in arguments]:
        raise InputError(
            "instructions is the whole prompt, so {key} cannot stand beside it. Move its text "
            "into instructions.",
            key=stray[0],
        )
    name, prompt, model = (arguments.pop(key) for key in ("name", "instructions", "model"))
    _require_text(prompt, "instructions")
    return build_judge(name, prompt, model, arguments.pop("temperature", None), arguments)


def _require_text(value: object, key: str) -> None:
    if value is not None and not isinstance(value, str):
        raise InputError("{key} must be text, not {given!r:.80}.", key=key, given=value)


def _read_type(written: object) -> Any:
    if isinstance(written, str) and written in _TYPES:
        return _TYPES[written]
    if (
        isinstance(written, list)
        and written
        and all(type(x) in _SIMPLE_TYPES.values() for x in written)
    ):
        return Literal[tuple(written)]
    raise InputError(
        "feedback_value_type must be bool, int, float, str, or a list of the answers such as "
        "[good, bad], not {given!r:.80}.",
        given=written,
    )


def _written_type(declared: Any) -> Any:
    if get_origin(declared) is Literal:
        return list(get_args(declared))
    # `typing.List[str]` does not equal `list[str]`, so their parts are compared.
    return next(
        (name for name, form in _TYPES.items() if form == declared or _same_parts(form, declared)),
        None,
    )


def _same_parts(one: Any, other: Any) -> bool:
    origin = get_origin(one)
    return origin is not None and (origin, get_args(one)) == (get_origin(other), get_args(other))
