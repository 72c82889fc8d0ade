"""What an export shows."""

from mlflow_judgekit.core.message import Message, plural
from mlflow_judgekit.core.step import step
from mlflow_judgekit.report.document import Block, Document, Headline, Note
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.workflows.export_labels.result import Export


@view.register
def _document(export: Export) -> Document:
    blocks = _labels(export) if export.considered is None else _handout(export)
    title = Message("Exported: {name}", name=export.name)
    return Document(title, [*blocks, *skipped_blocks(export.skipped)])


def _labels(export: Export) -> list[Block]:
    text = plural(
        "Wrote {n:,} labelled case to {path}.",
        "Wrote {n:,} labelled cases to {path}.",
        n=export.n,
        path=export.path,
    )
    return [Headline(text, "good")]


def _handout(export: Export) -> list[Block]:
    text = plural(
        "Wrote {n:,} unlabelled case to {path}, drawn at random from {total:,}.",
        "Wrote {n:,} unlabelled cases to {path}, drawn at random from {total:,}.",
        n=export.unlabelled,
        path=export.path,
        total=export.considered,
    )
    then = Message(
        "Once it is filled in, run {command}.",
        command=step("import_labels", export.path, name=export.name),
    )
    promoted = plural(
        "The draw also fell on {n:,} labelled trace, which now counts as random.",
        "The draw also fell on {n:,} labelled traces, which now count as random.",
        n=export.promoted,
    )
    return [Headline(text, "good", then), *([Note(promoted)] if export.promoted else [])]
