"""Telling one version's recorded verdicts from those of every other judge of its name."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from itertools import islice
from typing import Any

from mlflow.entities import Feedback
from mlflow.exceptions import MlflowException
from mlflow.genai.judges import make_judge
from mlflow.genai.scorers import Scorer
from pydantic import PrivateAttr

from mlflow_judgekit.core.errors import InputError, StoreError
from mlflow_judgekit.judges.built_in import is_built_in, prompt_recorded_as
from mlflow_judgekit.judges.identity import bytecode_digest, identify
from mlflow_judgekit.judges.parts import parts_of
from mlflow_judgekit.judges.registry import judge_versions
from mlflow_judgekit.labels.assessments import label_hints, run_of
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.study.recorded.feedback import (
    Provenance,
    given_by_a_judge,
    provenance_of,
)
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.spans import SESSION

# The judges of a name are looked for on this many of the newest traces that have its feedback.
_TRACES_SURVEYED = 2_000


class UnseenJudge(Scorer):
    """A judge that is known only by its feedback, so it cannot be called."""

    _provenance: Provenance = PrivateAttr()
    _number: int | None = PrivateAttr()
    _reads_sessions: bool = PrivateAttr()
    _may_be: list[dict[str, Any]] = PrivateAttr()

    def __init__(
        self, name: str, provenance: Provenance, reads_sessions: bool, registered: Sequence[Scorer]
    ) -> None:
        super().__init__(name=name)
        self._provenance, self._reads_sessions = provenance, reads_sessions
        self._may_be = [identify(j).definition for j in registered if could_be(provenance, j)]
        # If a registered judge bears its number, this one must not be taken for that.
        is_taken = provenance.version in [judge.scorer_version for judge in registered]
        self._number = None if is_taken else provenance.version

    @property
    def provenance(self) -> Provenance:
        return self._provenance

    @property
    def scorer_version(self) -> int | None:
        return self._number

    @property
    def model(self) -> str | None:
        return self._provenance.model

    @property
    def instructions(self) -> str | None:
        return self._provenance.prompt and prompt_recorded_as(self._provenance.prompt)

    @property
    def is_session_level_scorer(self) -> bool:
        return self._reads_sessions

    @property
    def answers_as(self) -> Scorer:
        """A `make_judge` prompt asks its own question, so its yes need not mean a good reply."""
        # MLflow refuses any other prompt, since that has no placeholder.
        with suppress(MlflowException):
            if prompt := self._provenance.prompt:
                return make_judge(self.name, prompt, "openai:/never-called")
        return self

    def model_dump(self, **_: Any) -> dict[str, Any]:
        # It counts as having learned from all that the versions which it may be have learned from.
        return {"name": self.name, "recorded": asdict(self._provenance), "holds": self._may_be}

    def __call__(self, **_: Any) -> Feedback:
        raise InputError(
            "{name!r} is known only by its recorded verdicts, so it cannot be called.",
            name=self.name,
        )


class Namesakes:
    """All the judges of one name: the registered versions, and any that the feedback shows."""

    def __init__(self, store: TraceStore, name: str) -> None:
        self.store, self.name = store, name

    @cached_property
    def registered(self) -> list[Scorer]:
        try:
            return judge_versions(self.name)
        except StoreError:
            # Some stores have no registry.
            return []

    @cached_property
    def recent(self) -> list[Feedback]:
        """Their verdicts on the newest traces, the latest first."""
        return sorted(self._survey(), key=lambda each: -(each.create_time_ms or 0))

    @cached_property
    def recorded(self) -> list[Provenance]:
        """The judges that gave those verdicts, the latest first. Failed calls say too little."""
        answered = [each for each in self.recent if not each.error] or self.recent
        return list(dict.fromkeys(map(self.provenance_of, answered)))

    def latest_first(self) -> Iterator[Provenance]:
        """As `recorded`, but it reads no more traces than the caller goes through."""
        return (self.provenance_of(each) for each in self._survey() if not each.error)

    def provenance_of(self, feedback: Feedback) -> Provenance:
        found = provenance_of(feedback, self.store.experiment_id)
        if feedback.error and not (found.digest or found.version) and run_of(feedback):
            # A failed call names neither prompt nor model, but the rest of its run does.
            return self._by_run.get(run_of(feedback), found)
        return found

    def unseen(self, provenance: Provenance) -> UnseenJudge:
        """Return a stand-in for the judge that gave feedback of this provenance."""
        own = (each for each in self.recent if self.provenance_of(each) == provenance)
        reads_sessions = SESSION in (next(own, Feedback(value=True)).metadata or {})
        return UnseenJudge(self.name, provenance, reads_sessions, self.registered)

    def reference_to(self, provenance: Provenance) -> str:
        """Return what a command takes to name the judge of this provenance."""
        for judge in self.registered:
            if judge.scorer_version and Version(self, judge).gave(provenance):
                return f"{self.name}@{judge.scorer_version}"
        info = identify(self.unseen(provenance))
        return f"{self.name}@{info.version or info.digest[:6]}"

    def _survey(self) -> Iterator[Feedback]:
        infos = islice(self.store.search(Selection(), *label_hints(self.name)), _TRACES_SURVEYED)
        return (each for info in infos for each in given_by_a_judge(info.assessments, self.name))

    @cached_property
    def _by_run(self) -> dict[str | None, Provenance]:
        answered = (each for each in self.recent if not each.error)
        return {run_of(each): self.provenance_of(each) for each in answered}


class Version:
    """One judge among its namesakes."""

    def __init__(self, namesakes: Namesakes, judge: Scorer) -> None:
        self.namesakes, self._judge = namesakes, judge
        self._known: dict[Provenance, bool] = {}
        if isinstance(judge, UnseenJudge):
            self._own, self._others = [judge.provenance], []
            return
        ours = bytecode_digest(judge)
        equal = [other for other in namesakes.registered if bytecode_digest(other) == ours]
        numbers = {each.scorer_version for each in equal} or {judge.scorer_version}
        forms = [expected_of(form) for each in (judge, *equal) for form in _descriptions(each)]
        self._own = [replace(form, version=number) for form in forms for number in numbers]
        self._others = [expected_of(j) for j in namesakes.registered if bytecode_digest(j) != ours]

    def gave(self, found: Provenance) -> bool:
        """Tell whether feedback of this provenance is this judge's, and could be no other's."""
        if found not in self._known:
            self._known[found] = self._gave(found)
        return self._known[found]

    def _gave(self, found: Provenance) -> bool:
        if found in self._own or _shares_digest(found, self._own):
            return True
        if _shares_digest(found, self._others):
            return False
        if isinstance(self._judge, UnseenJudge):
            return self._judge.provenance.implies(found) and not self._fits_another(found)
        if found.version and found.version in [own.version for own in self._own]:
            # A server with another MLflow may digest the same judge differently. A deleted
            # version's number is used again, so the prompt and the model must still agree.
            return self._fits(found if found.by_model is False else replace(found, digest=None))
        return self._fits(found) and not self._fits_another(found)

    def _fits(self, found: Provenance) -> bool:
        return any(not own.contradicts(found) for own in self._own)

    def _fits_another(self, found: Provenance) -> bool:
        recorded = (
            other
            for other in self.namesakes.recorded
            if not (self._fits(other) or _shares_digest(other, self._own))
        )
        return any(not other.contradicts(found) for other in [*self._others, *recorded])


def could_be(found: Provenance, judge: Scorer) -> bool:
    """Tell whether nothing but MLflow's digest speaks against the feedback being this judge's."""
    return not expected_of(judge).contradicts(replace(found, digest=None))


def expected_of(judge: Any) -> Provenance:
    """Return what MLflow would record about this judge."""
    digest_of = compat.find("scorer_digest")
    known = Provenance(judge.name, judge.scorer_version, digest_of(judge) if digest_of else None)
    asked = parts_of(judge)[-1] if compat.is_memalign_judge(judge) else judge
    if type(asked) is compat.plain_judge_class():
        prompt = asked.instructions
    elif is_built_in(asked):
        listed = getattr(asked, "guidelines", None)
        prompt = "\n".join(listed) if isinstance(listed, list) else listed
    else:
        return known
    model = asked.model if ":/" in (asked.model or "") else None
    return replace(known, prompt=prompt, model=model, by_model=True)


def _descriptions(judge: Scorer) -> Iterator[Scorer]:
    """MLflow's digest covers the description, to which `passing` and `order` add paragraphs."""
    yield judge
    paragraphs = judge.description.split("\n\n") if judge.description else []
    for count in range(len(paragraphs)):
        yield judge.model_copy(update={"description": "\n\n".join(paragraphs[:count]) or None})


def _shares_digest(found: Provenance, others: Iterable[Provenance]) -> bool:
    return found.digest is not None and any(found.digest == other.digest for other in others)
