"""What a judge said, and what asking it cost."""

import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlflow_judgekit.core.characters import encodable
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.secrets import hide_keys


@dataclass(frozen=True)
class Verdict(Record):
    """One answer as the judge spelled it. With `error` set, there is no verdict."""

    value: Any = None
    rationale: str = ""
    error: str | None = None
    # The text of a reply that could not be parsed.
    raw: str | None = None
    # Each value's probability, from judges that give one.
    probabilities: Mapping[str, float] | None = None
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    # How often an unparsable reply was asked for again.
    reasks: int = 0
    # Why there is no verdict, as one of the codes in missing.py.
    cause: str | None = None
    # What the provider says answered: the model's full name, and its `system_fingerprint`.
    reported_model: str | None = None
    fingerprint: str | None = None
    # An earlier command paid for it.
    reused: bool = False
    # True if it was read from a trace. Its tokens and cost are then those of whoever recorded it.
    recorded: bool | None = None

    def __post_init__(self) -> None:
        for name in ("value", "rationale", "error", "raw"):
            object.__setattr__(self, name, encodable(getattr(self, name)))

    def without_keys(self, secrets: Collection[str]) -> "Verdict":
        """Hide these keys in the answer, since a proxy may echo them."""
        value, rationale = hide_keys([self.value, self.rationale], secrets)
        return replace(self, value=value, rationale=rationale)

    def read_on(self, scale: Scale) -> "Verdict":
        """Return the verdict with the scale's classes in place of the judge's own words."""

        def read(raw: Any) -> Any:
            return raw if (value := scale.read(raw)) is None else value

        shares = self.probabilities and {read(raw): p for raw, p in self.probabilities.items()}
        return replace(self, value=read(self.value), probabilities=shares)


# The table of verdicts that every workflow uses: by example id, one verdict for each repeat.
Verdicts = Mapping[str, Sequence[Verdict]]


def runs_of(verdicts: Verdicts, ids: Iterable[str], scale: Scale) -> list[list[Value | None]]:
    """Lay verdicts out as the statistics take them: one list for each repeat."""
    rows = [[scale.read(verdict.value) for verdict in verdicts[key]] for key in ids]
    return [list(run) for run in zip(*rows, strict=True)]


@dataclass(frozen=True)
class Reported(Record):
    """Every model name and fingerprint that the provider gave. Empty if it gave none."""

    models: tuple[str, ...] = ()
    fingerprints: tuple[str, ...] = ()

    @classmethod
    def of(cls, verdicts: Iterable[Verdict]) -> "Reported":
        return cls.of_pairs({(verdict.reported_model, verdict.fingerprint) for verdict in verdicts})

    @classmethod
    def of_pairs(cls, pairs: Collection[tuple[str | None, str | None]]) -> "Reported":
        models = {model for model, _ in pairs if model}
        fingerprints = {fingerprint for _, fingerprint in pairs if fingerprint}
        return cls(tuple(sorted(models)), tuple(sorted(fingerprints)))

    @classmethod
    def from_tags(cls, models: str | None, fingerprints: str | None) -> "Reported":
        return cls(*(tuple(text.split(", ")) if text else () for text in (models, fingerprints)))

    def tags(self) -> dict[str, str | None]:
        """Return the tags of a run, whose names are a stored format."""
        return {
            "reported_model": ", ".join(self.models) or None,
            "fingerprint": ", ".join(self.fingerprints) or None,
        }

    def has_new_model(self, earlier: "Reported") -> bool:
        return _has_new(self.models, earlier.models)

    def has_new_fingerprint(self, earlier: "Reported") -> bool:
        return _has_new(self.fingerprints, earlier.fingerprints)

    def is_another_model(self, earlier: "Reported") -> bool:
        """One model may have several fingerprints at once, so all of those must be new."""
        all_are_new = set(self.fingerprints).isdisjoint(earlier.fingerprints)
        return self.has_new_model(earlier) or (all_are_new and self.has_new_fingerprint(earlier))


def _has_new(names: Sequence[str], earlier: Sequence[str]) -> bool:
    """A provider may serve several at once, and a run that recorded none shows no change."""
    return bool(earlier) and not set(names) <= set(earlier)


@dataclass(frozen=True)
class Usage(Record):
    """What was paid for. A total is None if any answered call left its part unknown."""

    verdicts: int
    # Verdicts that an earlier command paid for. They count only in the latencies.
    reused: int
    reasks: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    latency_median: float | None
    latency_p95: float | None
    # How many of the verdicts were read from traces, and so took no call.
    recorded: int = 0

    @classmethod
    def of(cls, verdicts: Iterable[Verdict]) -> "Usage":
        every = list(verdicts)
        answered = [v for v in every if v.error is None or v.raw is not None]
        seconds = sorted(v.seconds for v in answered if v.seconds is not None)
        paid = [verdict for verdict in every if not verdict.reused]

        def total(name: str) -> Any:
            parts = [0 if verdict.reused else getattr(verdict, name) for verdict in answered]
            return sum(parts) if parts and None not in parts else None

        return cls(
            verdicts=len(paid),
            reused=len(every) - len(paid),
            reasks=sum(verdict.reasks for verdict in paid),
            input_tokens=total("input_tokens"),
            output_tokens=total("output_tokens"),
            cost=total("cost"),
            latency_median=statistics.median(seconds) if seconds else None,
            latency_p95=seconds[-(len(seconds) // 20) - 1] if seconds else None,
            recorded=sum(bool(verdict.recorded) for verdict in every),
        )
