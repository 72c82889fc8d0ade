"""Company rules, in Python or YAML, as a plain pass/fail `make_judge` judge."""

import inspect
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

from mlflow.exceptions import MlflowException
from mlflow.genai.judges import Judge, make_judge

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.models import EXAMPLE_MODEL
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.judges.prompt import FAIL_IF, POLICY_TASK, RULES, section

_FIELDS = {
    "inputs": "The request, if there is one: {{ inputs }}",
    "outputs": "The reply: {{ outputs }}",
    "expectations": "The reference: {{ expectations }}",
    "trace": "How the reply was made: {{ trace }}",
    "conversation": "The whole conversation: {{ conversation }}",
}
_CASE = "## Case\n"
_CONVERSATION_TASK = POLICY_TASK.replace("the reply", "the conversation")
_OWN_ARGUMENTS = {"rules", "fail_if", "fields", "temperature"}


def policy_judge(
    name: str,
    rules: Sequence[str] = (),
    fail_if: Sequence[str] = (),
    *,
    model: str,
    fields: Sequence[str] = ("inputs", "outputs"),
    temperature: float | None = None,
    **make_judge_args: Any,
) -> Judge:
    """Build a pass/fail judge from rules in plain words.

    Args:
        name: The judge's name, which is also the name of the labels that it is compared with.
        rules: What a reply must do.
        fail_if: Replies that fail, as in "The agent asks for the card number."
        model: The model's URI, such as "openai:/gpt-5.4-mini". There is no default.
        fields: What the judge is shown, out of "inputs", "outputs", "expectations" and "trace";
            or "conversation", for a whole session.
        temperature: The sampling temperature. By default none is sent.
        **make_judge_args: Further arguments of MLflow's `make_judge`, such as `base_url`.

    Returns:
        A plain `make_judge` judge, which is not registered.

    Example:
        >>> judge = jk.policy_judge("tone", ["Be polite."], model="openai:/gpt-5.4-mini")
    """
    rules, fail_if = sentences("rules", rules), sentences("fail_if", fail_if)
    if not rules and not fail_if:
        raise InputError(
            "The judge {name!r} has no policy. Give it rules or fail_if statements.", name=name
        )
    fields = sentences("fields", fields)
    if not fields or not set(fields) <= set(_FIELDS):
        raise InputError(
            "fields must be some of {allowed}, not {given!r}.",
            allowed=", ".join(_FIELDS),
            given=fields,
        )
    case = _CASE + "\n".join(_FIELDS[field] for field in fields)
    task = _CONVERSATION_TASK if "conversation" in fields else POLICY_TASK
    parts = (task, section(RULES, rules), section(FAIL_IF, fail_if), case)
    make_judge_args.setdefault("feedback_value_type", Literal["pass", "fail"])
    return build_judge(name, "\n\n".join(filter(None, parts)), model, temperature, make_judge_args)


def build_judge(
    name: str, instructions: str, model: str, temperature: float | None, settings: dict[str, Any]
) -> Judge:
    """Call `make_judge`, with our errors and with no default provider."""
    if not isinstance(model, str) or not model:
        raise InputError(
            "model must name a model, such as {example!r}, not {model!r}.",
            example=EXAMPLE_MODEL,
            model=model,
        )
    allowed = set(inspect.signature(make_judge).parameters) - {"instructions"}
    if unknown := sorted(set(settings) - allowed):
        known = ", ".join(sorted(allowed | _OWN_ARGUMENTS))
        raise InputError(
            "A judge has no setting {unknown!r}. The settings are {known}.",
            unknown=unknown[0],
            known=known,
        )
    params = settings.get("inference_params") or {}
    if not isinstance(params, dict):
        raise InputError("inference_params must be a mapping, not {params!r}.", params=params)
    if temperature is not None:
        if not _is_temperature(temperature):
            raise InputError(
                "temperature must be a number from 0 up, not {temperature!r}.",
                temperature=temperature,
            )
        settings = {**settings, "inference_params": {**params, "temperature": plain(temperature)}}
    try:
        judge: Judge = make_judge(name=name, instructions=instructions, model=model, **settings)
    except (MlflowException, ValueError) as error:
        raise InputError(
            "The judge {name!r} cannot be built: {reason}", name=name, reason=error
        ) from error
    return judge


def _is_temperature(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def inputs_optional(judge: object) -> bool:
    """Whether the prompt allows for a case that has no inputs, as a policy judge's does."""
    return _FIELDS["inputs"] in str(getattr(judge, "instructions", ""))


def without_boilerplate(prompt: str) -> str:
    """Return a prompt without the words that `policy_judge` puts around every policy."""
    for words in (POLICY_TASK, _CONVERSATION_TASK, _CASE, *_FIELDS.values()):
        prompt = prompt.replace(words, "")
    return prompt


def sentences(name: str, given: object) -> list[str]:
    """Check an argument that is one text or a list of them."""
    items = [given] if isinstance(given, str) else [] if given is None else given
    if hasattr(items, "tolist"):
        items = items.tolist()
    if not isinstance(items, list | tuple):
        raise InputError("{name} must be a list of texts, not {given!r}.", name=name, given=given)
    for item in items:
        if not isinstance(item, str) or not item.strip():
            raise InputError(
                "Each of {name} must be text, not {item!r}. In YAML, quote a line that has ': '.",
                name=name,
                item=item,
            )
    return [item.strip() for item in items]
