"""Which traces a judge learned from, as its alignment recorded them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.example import Example
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.judges.identity import JudgeInfo
from mlflow_judgekit.judges.prompt import guidelines_of
from mlflow_judgekit.tracking.runs import find_runs, read_json
from mlflow_judgekit.tracking.store import experiments_to_search
from mlflow_judgekit.workflows.alignment.candidates import Origin

FILE = "lineage.json"


@dataclass(frozen=True)
class Lineage(Record):
    # Trace ids and content digests, so that a copy of a case counts as seen too.
    learned: tuple[str, ...] = ()
    origins: dict[str, Origin] = field(default_factory=dict)
    # Guidelines in the prompt that no stored alignment accounts for.
    unexplained: tuple[str, ...] = field(default=(), metadata=UNLISTED)

    def seen(self, examples: Iterable[Example]) -> frozenset[str]:
        learned = set(self.learned)
        return frozenset(e.id for e in examples if {e.trace_id, e.content} & learned)

    def extended(self, examples: Sequence[Example], origins: dict[str, Origin]) -> "Lineage":
        marks = {mark for e in examples for mark in (e.trace_id, e.content) if mark}
        return Lineage(tuple(sorted(marks.union(self.learned))), origins)


def lineage_tags(candidate: JudgeInfo) -> dict[str, str]:
    return {"candidate_digest": candidate.digest, "guidelines": " ".join(_marks(candidate))}


def lineage_of(judge: JudgeInfo) -> Lineage:
    """Find the alignments by the judge's guidelines, which outlast a change of name or model."""
    learned = set(_self_declared(judge.definition))
    marks = _marks(judge)
    # Deleting a run does not make the judge forget.
    runs = (
        find_runs("alignment", experiment_ids=experiments_to_search(), deleted=True)
        if marks
        else []
    )
    kept = {r.info.run_id: set(r.data.tags.get("judgekit.guidelines", "").split()) for r in runs}
    exact = [run_id for run_id in kept if kept[run_id] == set(marks)]
    origins: dict[str, Origin] = {}
    for run_id in exact or [run_id for run_id in kept if kept[run_id] & set(marks)]:
        stored = read_json(run_id, FILE)
        learned.update(stored["learned"])
        for text, origin in stored["origins"].items():
            origins.setdefault(text, Origin(tuple(origin["sources"]), tuple(origin["authors"])))
    unexplained = tuple(text for text in marks.values() if text not in origins)
    return Lineage(tuple(sorted(learned)), origins, unexplained)


def _marks(judge: JudgeInfo) -> dict[str, str]:
    return {digest(text): text for text in guidelines_of(judge.prompt or "")}


def _self_declared(definition: dict[str, Any]) -> list[str]:
    """A MemAlign judge lists its own traces, and so does a cascade."""
    memory = definition.get("memory_augmented_judge_data") or {}
    guidelines = memory.get("semantic_memory") or []
    sources = [trace for g in guidelines for trace in g.get("source_trace_ids") or []]
    listed = memory.get("episodic_trace_ids") or definition.get("learned_from") or []
    return [str(trace) for trace in [*listed, *sources]]
