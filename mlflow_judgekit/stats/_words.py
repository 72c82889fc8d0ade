"""The figures in plain words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mlflow_judgekit.core.scale import FAIL, PASS, Scale

if TYPE_CHECKING:
    from mlflow_judgekit.stats._agreement import Cell


def count(number: float, one: str = "", many: str = "") -> str:
    """Write a number, which may be a mean over runs, with its noun."""
    text = f"{number:,.0f}" if number == round(number) else f"{number:,.2f}".rstrip("0").rstrip(".")
    return f"{text} {one if number == 1 else many or one + 's'}" if one else text


def agreement_summary(
    confusion: Sequence["Cell"], scale: Scale, repeats: int, kappa: float | None
) -> str:
    missing = sum(cell.count for cell in confusion if cell.judge is None)
    if all(cell.judge is None for cell in confusion):
        return f"The judge gave no verdict on the scale ({scale}), so nothing could be measured."
    average = f", on average over {repeats} runs" if repeats > 1 else ""
    if scale.kind == "pass_fail":
        clauses = [
            _share(confusion, FAIL, "caught", "failed"),
            _share(confusion, PASS, "kept", "passed"),
        ]
        sentences = [f"The judge {', and '.join(filter(None, clauses))}{average}."]
    else:
        right = sum(cell.count for cell in confusion if cell.human == cell.judge)
        total = count(round(sum(cell.count for cell in confusion)), "reply", "replies")
        sentences = [f"The judge agreed with people on {count(right)} of {total}{average}."]
    if missing:
        sentences.append(f"{count(round(missing * repeats), 'call')} gave no verdict.")
    labels = {cell.human for cell in confusion}
    verdicts = {cell.judge for cell in confusion} - {None}
    if len(labels) == 1:
        sentences.append(
            f"People gave every reply the label {labels.pop()!r}, so these labels cannot show "
            "whether the judge tells replies apart."
        )
    elif len(verdicts) == 1:
        sentences.append(f"It always said {verdicts.pop()!r}, which is no better than chance.")
    elif kappa is not None and kappa < 0:
        sentences.append("That is worse than chance.")
    return " ".join(sentences)


def _share(confusion: Sequence["Cell"], label: str, verb: str, labelled: str) -> str:
    cells = [cell for cell in confusion if cell.human == label]
    if not cells:
        return ""
    replies = count(round(sum(cell.count for cell in cells)), "reply", "replies")
    right = sum(cell.count for cell in cells if cell.judge == label)
    if label == FAIL and not right:
        return f"caught no failure (0 of the {replies} that people failed)"
    return f"{verb} {count(right)} of the {replies} that people {labelled}"
