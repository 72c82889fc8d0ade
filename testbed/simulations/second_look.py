"""Labels with known mistakes, a judge, and a second look at the labels that the product picks."""

from dataclasses import replace

from mlflow_judgekit.core.case import SECOND_LOOK, Case, Label
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.study.evidence import agreement_of
from mlflow_judgekit.study.revisions import unflattering_tables
from mlflow_judgekit.study.second_look import doubtful_rows, second_look
from mlflow_judgekit.tracking.formats import EarlierLabels

_JUDGE = JudgeInfo("simulated", None, "0", None)
_WORDS = ("fail", "pass")
LABEL_ERROR, MINIMUM = 0.08, 0.6


def simulated_judge(rng, cases, error, repeats=3):
    """Return the truth and the runs. The judge's mistakes are steady, but 5% of calls flip."""
    truth = rng.random(cases) >= 0.3
    usual = truth ^ (rng.random(cases) < error)
    return truth, usual[:, None] ^ (rng.random((cases, repeats)) < 0.05)


def labelled(rng, truth, runs):
    """Return the table of a reviewer who errs at random."""
    labels = truth ^ (rng.random(len(truth)) < LABEL_ERROR)
    cases = [
        Case(str(row), outputs=row, labels=(Label(_WORDS[int(label)]),))
        for row, label in enumerate(labels)
    ]
    verdicts = {str(row): [Verdict(_WORDS[int(v)]) for v in own] for row, own in enumerate(runs)}
    return VerdictTable(cases, [Column(_JUDGE, verdicts)])


def found(table, truth):
    """Return how many labels are wrong, how many are listed, and how many of those are wrong."""
    wrong = {row for row, label in enumerate(table.human) if label != _WORDS[int(truth[row])]}
    listed = doubtful_rows(table)
    return len(wrong), len(listed), len(wrong.intersection(listed))


def looked_again(rng, table, truth, deference):
    """Return the table after one round of second looks, and its revisions.

    The second reviewer is right, except that with the chance `deference` they give way to a judge
    that contradicts the label.
    """
    cases, revisions = list(table.cases), {}
    for pick in second_look(table):
        case, gives_way = pick.case, not pick.judge_agreed and rng.random() < deference
        label = table.usual(case) if gives_way else _WORDS[int(truth[pick.row])]
        cases[pick.row] = replace(case, labels=(*case.labels, Label(label, kind=SECOND_LOOK)))
        revisions[case.id] = EarlierLabels(case.labels[0].value, case.labels)
    return replace(table, cases=cases), revisions


def trial(rng, truth, runs, deference):
    """Return kappa, whether it is trusted, and the pass rate's error, on each set of labels."""
    first = labelled(rng, truth, runs)
    revised, revisions = looked_again(rng, first, truth, deference)
    right = [
        replace(c, labels=(Label(_WORDS[int(t)]),)) for c, t in zip(first.cases, truth, strict=True)
    ]
    tables = {
        "true": replace(first, cases=right),
        "first": first,
        "revised": revised,
        "thinned": next(iter(unflattering_tables(revised, revisions)), revised),
    }
    figures = {name: agreement_of(table) for name, table in tables.items()}
    is_trusted = {name: one.kappa_low > MINIMUM for name, one in figures.items()}
    is_trusted["thinned"] |= is_trusted["first"]
    is_trusted["thinned"] &= is_trusted["revised"]
    return {
        name: (
            figures[name].kappa,
            is_trusted[name],
            table.human.count("pass") / len(truth) - truth.mean(),
        )
        for name, table in tables.items()
    }
