"""The whole loop on the refund example, in a store of its own."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import mlflow
from mlflow.genai.judges import Judge

from mlflow_judgekit.calling.local import LOCAL
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.demo.result import Demo
from mlflow_judgekit.judges.judge_file import read_judge
from mlflow_judgekit.judges.registry import register_judge
from mlflow_judgekit.labels.examples import example_path
from mlflow_judgekit.labels.importing import import_labels
from mlflow_judgekit.tracking.store import store_errors
from mlflow_judgekit.workflows.align import align
from mlflow_judgekit.workflows.compare import compare
from mlflow_judgekit.workflows.evaluate import evaluate


def demo(model: str | None, language: str, folder: Path, tell: Callable[[Message], None]) -> Demo:
    """Run the loop on the cases in that language. `tell` hears of each step as it starts."""
    judge = demo_judge(model, language)
    experiment = _open_store(folder.resolve())
    labels = import_labels(example_path(f"refund_{language}.csv"), judge.name)
    learn_from, set_aside = labels.where(split="train"), labels.where(split="test")
    first = register_judge(judge)

    tell(Message("Step 1 of 3: measuring the judge on {count} cases.", count=len(learn_from)))
    evaluation = evaluate(first, learn_from, by=[])

    tell(Message("Step 2 of 3: trying guidelines from the labels' reasons."))
    alignment = align(first, learn_from)
    # This is decided before the other cases are read, so that they stay a fair test.
    registered = alignment.recommendation != "keep"
    second = alignment.register() if registered else alignment.candidate

    tell(Message("Step 3 of 3: testing on {count} other cases.", count=len(set_aside)))
    return Demo(
        model=str(evaluation.judge.model),
        tracking_uri=mlflow.get_tracking_uri(),
        experiment=experiment,
        evaluation=evaluation,
        alignment=alignment,
        registered=registered,
        comparison=compare(first, second, set_aside),
    )


def demo_judge(model: str | None, language: str) -> Judge:
    """Build the judge of the written policy. A local model needs it in simpler words."""
    suffix = "_local" if not model or model.startswith(LOCAL) else ""
    policy = example_path(f"refund_{language}{suffix}.yaml")
    return read_judge(policy, **({"model": model} if model else {}))


def _open_store(folder: Path) -> str:
    """Start a new experiment, so that each demo begins at version 1 and earlier ones stay."""
    mlflow.set_tracking_uri(f"sqlite:///{folder.as_posix()}/mlflow.db")
    with store_errors():
        names = (f"refund-demo-{number}" for number in count(1))
        name = next(name for name in names if mlflow.get_experiment_by_name(name) is None)
        mlflow.create_experiment(name, artifact_location=(folder / name).as_uri())
        mlflow.set_experiment(name)
    return name
