"""A saved cascade: JSON with no key and no code. A judge that needs either is saved by name."""

import json
import logging
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.genai.scorers import Scorer
from pydantic import Field, ValidationError, field_validator
from typing_extensions import Self

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.files import reason_of
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.judges.identity import has_digest, identify
from mlflow_judgekit.judges.parts import address_of, function_of, parts_of
from mlflow_judgekit.tracking.formats import Artifact, Stored
from mlflow_judgekit.tracking.runs import SCHEMA_VERSION

_logger = logging.getLogger(__name__)


class Rule(Stored):
    """All that a cascade is, besides its two judges."""

    name: str = Field(pattern=r"\S")
    # How sure the cheap judge must be. None passes everything on.
    threshold: float | None = Field(ge=0, le=1)
    # How often the cheap judge is asked: once if it gives probabilities.
    votes: int = Field(ge=1, strict=True)
    # The scale, as the strong judge spells it.
    values: list[Any]
    # The marks (see study/lineage.py) of the cases that it, or either judge, learned from.
    learned_from: list[str]
    # The answer of each judge that means a good reply, where someone named it.
    cheap_passing: Any = None
    strong_passing: Any = None

    @field_validator("values")
    @classmethod
    def _form_a_scale(cls, values: list[Any]) -> list[Any]:
        Scale.of(values)
        return values


class SavedJudge(Stored):
    name: str
    digest: str
    # None if any of it is secret or would be lost, so that the judge must be passed again.
    definition: dict[str, Any] | None

    @classmethod
    def of(cls, judge: Scorer) -> Self:
        info = identify(judge)
        whole = _loadable_definition(judge)
        # The identity's definition is the same, with keys, passwords and source code taken out.
        definition = whole if whole == info.definition else None
        return cls(name=info.name, digest=info.digest, definition=definition)

    @property
    def is_whole(self) -> bool:
        # MLflow would run any source code in a definition.
        return self.definition is not None and not _holds_code(self.definition)

    def restored(self, argument: str, given: Scorer | None) -> Scorer:
        """Return the judge `given` for this argument of `load_cascade`, or else the saved one."""
        if given is not None:
            if not has_digest(given, self.digest):
                raise InputError(
                    "{name!r}, given as {argument}=, differs from the judge {saved!r} that the "
                    "threshold was chosen for. Pass that judge, or choose the threshold again with "
                    "cascade().",
                    name=given.name,
                    argument=argument,
                    saved=self.name,
                )
            is_lambda = getattr(function_of(given), "__name__", "") == "<lambda>"
            if is_lambda and identify(given).digest != self.digest:
                # Format 1 recorded nothing of a lambda but its name and its parameters.
                warning = Message(
                    "This cascade was saved with no record of the code of {name!r}, so only its "
                    "name was checked. If the code has changed, choose the threshold again.",
                    name=self.name,
                )
                _logger.warning(warning)
            return given
        if self.definition is None or not self.is_whole:
            raise InputError(
                "The judge {name!r} holds Python code or a key, which a saved cascade leaves out. "
                "Pass the judge: load_cascade(..., {argument}=judge).",
                name=self.name,
                argument=argument,
            )
        fields = {k: v for k, v in self.definition.items() if k != "extra_headers"}
        base_url = fields.pop("base_url", None)
        try:
            judge = Scorer.model_validate(fields)
            return copy_judge(judge, base_url=base_url) if base_url else judge
        except (KeyError, TypeError, ValueError, AttributeError, MlflowException) as error:
            raise InputError(
                "The saved cascade is damaged ({error!r}). Save it again.", error=error
            ) from error


class SavedCascade(Artifact):
    filename = "cascade.json"
    cascade: Rule
    cheap: SavedJudge
    strong: SavedJudge

    def write(self, path: str | Path) -> None:
        check_target(path)
        text = json.dumps({"schema_version": SCHEMA_VERSION, **self.to_json()}, indent=2)
        try:
            Path(path).write_text(text + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(
                "{path} cannot be written: {reason}. Check the path.",
                path=path,
                reason=reason_of(error),
            ) from error

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            return cls.model_validate(_read_json(path))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                "{path} is damaged: it needs a valid {field}, not {given!r:.80}. Save it again.",
                path=path,
                field=".".join(map(str, fault["loc"])),
                given=None if fault["type"] == "missing" else fault["input"],
            ) from error


def check_target(path: str | Path) -> None:
    """Refuse a path with no folder, or a file that holds something other than a cascade."""
    if not Path(path).parent.is_dir():
        raise InputError(
            "{path} cannot be written: its folder does not exist. Check the path.", path=path
        )
    if Path(path).exists() and Path(path).stat().st_size:
        try:
            _read_json(path)
        except InputError:
            raise InputError(
                "{path} exists and is no cascade. Choose another name.", path=path
            ) from None


def _read_json(path: str | Path) -> Any:
    try:
        stored = json.loads(Path(path).read_bytes())
        is_newer = stored["schema_version"] > SCHEMA_VERSION
        stored["cascade"]
    except OSError as error:
        raise InputError(
            "{path} cannot be read: {reason}. Check the path.", path=path, reason=reason_of(error)
        ) from error
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            "{path} is not a saved cascade. Make one with its save().", path=path
        ) from None
    if is_newer:
        raise InputError(
            "{path} has schema version {version}, and this mlflow-judgekit reads up to {newest}. "
            "Upgrade it to read the file.",
            path=path,
            version=stored["schema_version"],
            newest=SCHEMA_VERSION,
        )
    return stored


def _loadable_definition(judge: Scorer) -> dict[str, Any] | None:
    """Return MLflow's form of the judge with its address, if it can be rebuilt from that."""
    base_url, headers = address_of(judge)
    if headers or any(any(address_of(part)) for part in parts_of(judge)[1:]):
        return None
    try:
        whole = plain({**judge.model_dump(), "base_url": base_url, "extra_headers": None})
    except (MlflowException, OSError, TypeError):
        return None
    # Only a make_judge judge can be given its address again.
    loads = whole.get("instructions_judge_pydantic_data" if base_url else "serialization_version")
    return whole if loads else None


def _holds_code(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("call_source") is not None or any(map(_holds_code, value.values()))
    return isinstance(value, list) and any(map(_holds_code, value))
