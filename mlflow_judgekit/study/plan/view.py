"""The document of a dry run."""

from collections.abc import Iterator

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.report.document import Block, Document, Headline, Note, Table
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.text import DASH, Numeric
from mlflow_judgekit.study.plan.result import JudgePrice, Plan, Price
from mlflow_judgekit.study.plan.tokens import ASSUMED_REPLY_TOKENS


@view.register
def _document(plan: Plan) -> Document:
    blocks: list[Block] = [
        Headline(joined(_calls(plan), _money(plan), _further(plan), _reused(plan)))
    ]
    if len(plan.prices) > 1:
        blocks.append(_table(plan))
    return Document(Message("Dry run"), [*blocks, *map(Note, _notes(plan))])


def _calls(plan: Plan) -> Message:
    if not (plan.calls_high or plan.reused):
        return Message("This would make 0 calls, so it costs nothing to run it and see its report.")
    is_product = plan.calls == plan.n * plan.repeats * plan.judges
    if plan.calls and is_product and plan.repeats > 1 and not plan.reused:
        return plural(
            "This would make {calls:,} calls: {traces:,} traces × {repeats} runs.",
            "This would make {calls:,} calls: {traces:,} traces × {repeats} runs × {n} judges.",
            n=plan.judges,
            calls=plan.calls,
            traces=plan.n,
            repeats=plan.repeats,
        )
    return plural("This would make {n:,} call.", "This would make {n:,} calls.", n=plan.calls)


def _money(plan: Plan) -> Message | None:
    if not plan.input_tokens:
        return None
    tokens = Message(
        "They would take about {input:,} input tokens and {output:,} output tokens.",
        input=_rounded(plan.input_tokens),
        output=_rounded(plan.output_tokens or 0),
    )
    if plan.cost is None:
        return tokens
    return joined(tokens, Message("That is about {cost}.", cost=_dollars(plan.cost)))


def _further(plan: Plan) -> Message | None:
    if plan.calls_high == plan.calls:
        return None
    if not plan.cost_high:
        return Message(
            "Depending on the answers, it may go on to about {calls:,} calls in all.",
            calls=plan.calls_high,
        )
    return Message(
        "Depending on the answers, it may go on to about {calls:,} calls and {cost} in all.",
        calls=plan.calls_high,
        cost=_dollars(plan.cost_high),
    )


def _reused(plan: Plan) -> Message | None:
    text = plural(
        "It would also reuse {n:,} verdict from the last hour.",
        "It would also reuse {n:,} verdicts from the last hour.",
        n=plan.reused,
    )
    return text if plan.reused else None


def _table(plan: Plan) -> Table:
    columns = (
        *(Message("Judge"), Message("Model"), Message("Calls")),
        *(Message("Input tokens"), Message("Output tokens"), Message("Cost")),
    )
    return Table("", columns, [(_label(p), p.model, *_figures(p)) for p in plan.prices])


def _label(price: JudgePrice) -> str:
    return f"{price.name} v{price.version}" if price.version else price.name


def _figures(price: Price) -> list[Numeric]:
    tokens = (price.input_tokens, price.output_tokens)
    return [
        Numeric(f"{price.calls:,}"),
        *(DASH if count is None else Numeric(f"{_rounded(count):,}") for count in tokens),
        DASH if price.cost is None else _dollars(price.cost),
    ]


def _notes(plan: Plan) -> Iterator[Message]:
    bases = {price.basis for price in plan.prices}
    if "assumed" in bases:
        yield Message(
            "This assumes replies of {tokens} tokens. A model that thinks first can use ten times "
            "as many. After one evaluation, its real replies are used.",
            tokens=ASSUMED_REPLY_TOKENS,
        )
    if "free" in bases:
        yield Message("A local model costs nothing.")
    if unseen := {price.name: None for price in plan.prices if price.basis == "unknown"}:
        yield Message(
            "The tokens of {judges} cannot be foreseen, since one call may make any number of "
            "requests. If it reports its usage, one evaluation will measure them.",
            judges=", ".join(unseen),
        )
    unpriced = (p for p in plan.prices if p.cost is None and p.basis != "unknown")
    if models := {price.model or price.name: None for price in unpriced}:
        yield Message(
            "MLflow lists no price for {models}. Multiply the tokens by your own prices.",
            models=", ".join(models),
        )


def _rounded(tokens: int) -> int:
    """An estimate is good for two digits."""
    return round(tokens, 2 - len(str(tokens)))


def _dollars(cost: float) -> Numeric:
    return Numeric(f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}")
