"""What the `judge` commands show."""

from dataclasses import replace

from mlflow_judgekit.core.message import Message, plural
from mlflow_judgekit.core.step import register_step
from mlflow_judgekit.judges.prompt import guidelines_of
from mlflow_judgekit.report.document import Block, Code, Document, Headline, Link, Note, Table
from mlflow_judgekit.report.result import view
from mlflow_judgekit.study.blocks import judge_link, judge_links
from mlflow_judgekit.workflows.judge.result import ExportedJudge, JudgeList, ShownJudge


@view.register
def _judge_document(result: ShownJudge) -> Document:
    facts = Message(
        "{status} Model: {model}. Digest: {digest}.",
        status=result.status,
        model=result.model or Message("none"),
        digest=result.digest,
    )
    blocks: list[Block] = [Headline(facts, "good")]
    if result.passing is not None:
        blocks.append(Note(Message("{answer!r} means a good reply.", answer=result.passing)))
    if result.instructions:
        blocks.append(Code(Message("Prompt"), result.instructions))
    title = f"{result.name} v{result.version}" if result.version else result.name
    return Document(title, [*blocks, *judge_link(title, result.url)])


@view.register
def _export_document(result: ExportedJudge) -> Document:
    wrote = Message("Wrote {path}. Digest: {digest}.", path=result.path, digest=result.digest)
    blocks: list[Block] = [Headline(wrote, "good")]
    if result.held_out:
        held_out = plural(
            "The file has the alignment's test result for the {n:,} case that the judge learned "
            "from.",
            "The file has the alignment's test results for {n:,} cases that the judge learned "
            "from.",
            n=result.held_out,
        )
        blocks.append(Note(held_out))
    if result.unexplained_guidelines:
        unexplained = plural(
            "{n:,} guideline has no record in this store, so no gate will trust the judge. Export "
            "it where it was aligned.",
            "{n:,} guidelines have no record in this store, so no gate will trust the judge. "
            "Export it where it was aligned.",
            n=result.unexplained_guidelines,
        )
        blocks.append(Note(unexplained))
    return Document(Message("Exported: {name}", name=result.name), blocks)


@view.register
def _list_document(result: JudgeList) -> Document:
    if not result.judges:
        headline = Headline(
            Message("No judge is registered in this experiment."),
            next_step=Message("Register one with {register}.", register=register_step()),
        )
        return Document(Message("Judges"), [headline])
    columns = (
        *(Message("Name"), Message("Version"), Message("Model")),
        *(Message("Guidelines"), Message("Digest")),
    )
    rows = [
        (Link(j.name, j.url), j.version, j.model, len(guidelines_of(j.prompt or "")), j.digest)
        for j in result.judges
    ]
    table = Table(Message("Registered versions"), columns, rows)
    # Not every terminal can open a link in a table, so the latest versions' are written out too.
    latest = {judge.name: judge for judge in result.judges}
    links = (replace(note, minor=True) for note in judge_links(*latest.values()))
    return Document(Message("Judges"), [table, *links])
