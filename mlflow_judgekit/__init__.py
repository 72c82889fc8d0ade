"""Find out whether an MLflow LLM judge can be trusted, and make it better."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlflow_judgekit.core.errors import (
    BudgetError,
    InputError,
    JudgeError,
    JudgekitError,
    StoreError,
)

# Importing MLflow takes seconds, so each name is loaded when it is first used.
_MODULES = {
    "VerifiedAlign": "workflows.align",
    "agreement": "workflows.agreement",
    "align": "workflows.align",
    "cascade": "workflows.cascade",
    "check_labels": "workflows.check_labels",
    "compare": "workflows.compare",
    "estimate": "workflows.estimate",
    "evaluate": "workflows.evaluate",
    "example_path": "labels.examples",
    "export_labels": "labels.exporting",
    "gate": "workflows.gate",
    "history": "workflows.history",
    "import_labels": "labels.importing",
    "judge_versions": "judges.registry",
    "load_candidate": "workflows.align",
    "load_cascade": "workflows.cascade",
    "load_evaluation": "workflows.evaluate",
    "load_judge": "judges.registry",
    "load_labels": "labels.loading",
    "load_rubric": "judges.rubric",
    "policy_judge": "judges.policy",
    "probe": "workflows.probe",
    "read_labels": "labels.files",
    "register_judge": "judges.registry",
    "regress": "workflows.regress",
    "review": "workflows.review",
    "rubric_judge": "judges.rubric",
    "score": "workflows.score",
    "score_spark": "scoring.spark",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "stats":
            return import_module(f"{__name__}.stats")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


__all__ = ["BudgetError", "InputError", "JudgeError", "JudgekitError", "StoreError"]
