"""Every verb's report fits a terminal, on many long Japanese cases with faults among them."""

import math
from dataclasses import replace

from rich.cells import cell_len

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Label
from mlflow_judgekit.core.keywords import in_language
from mlflow_judgekit.core.language import LANGUAGES
from mlflow_judgekit.report.document import Headline, Note
from testbed.endpoint import verdict
from tests.support import graded

LONG = "先週注文したコーヒー豆が届かないので、送料も含めて返金していただけますか。" * 12


def script(call):
    said = graded.script(call)
    return said if said == "no idea" else verdict(said, LONG)


def results():
    judge, others = graded.judge(LONG), [graded.judge("Slip."), graded.judge("Be brief.")]
    labels = [
        replace(
            case,
            inputs=f"{n} {LONG}",
            outputs=f"{case.outputs} {LONG}",
            tags={"分類": f"種類{n % 12}"},
            labels=(Label(case.labels[0].value, LONG[n % 5 * 9 :][:30]),),
        )
        for n, case in enumerate(graded.examples(20, wrong=24, silent=2, hard=14))
    ]
    rows = [
        {"inputs": c.inputs, "outputs": c.outputs, "label": c.labels[0].value, **c.tags}
        for c in labels
    ]
    worse = [{**row, "outputs": row["outputs"].replace("<pass>", "<fail>")} for row in rows]
    yield jk.read_labels(rows)
    yield jk.import_labels([*rows[:20], {"inputs": LONG, "outputs": "<pass>"}], "tone")
    yield jk.export_labels("tone", "labels.csv")
    yield jk.check_labels(jk.read_labels(rows + worse))
    yield jk.review("tone")
    yield jk.evaluate(judge, labels, dry_run=True)
    yield (evaluation := jk.evaluate(judge, labels, repeats=2))
    yield evaluation.disagreements
    yield jk.evaluate([judge], labels, repeats=1)
    yield jk.watch(judge)
    yield jk.history("tone")
    yield jk.gate(others[0], labels, baseline=judge, repeats=1)
    yield jk.compare(judge, others[0], labels, repeats=1)
    yield jk.compare(judge, others, labels, repeats=1)
    verdicts = [{**row, "a": "pass", "b": row["label"], "c": "?"} for row in rows]
    yield jk.agreement(verdicts, "label", [["a"], ["b", "c"]], by=["分類"])
    yield jk.score(judge, rows, queue=False)
    yield jk.score([judge], rows, queue=False)
    yield jk.regress(judge, rows, worse)
    traffic = [{"inputs": c.inputs, "outputs": c.outputs + "?"} for c in labels]
    yield jk.estimate(judge, traffic, labels=labels[:20])
    yield jk.cascade(others[0], judge, labels)
    yield jk.probe(judge, labels[:12], repeats=2)
    yield jk.align(judge, labels, guidelines=[graded.GUIDELINE, LONG])


def test_every_report_fits_35_lines_and_keeps_its_conclusion_and_caveats(
    experiment, endpoint, capsys, monkeypatch
):
    endpoint.script = script
    monkeypatch.setenv("COLUMNS", "80")
    too_long = []
    for result, language in ((each, code) for each in results() for code in LANGUAGES):
        capsys.readouterr()
        with in_language(language):
            result.show()
            kept = [
                str(b.text)
                for b in result.document().blocks
                if isinstance(b, Headline) or (isinstance(b, Note) and not b.minor)
            ]
        screen = capsys.readouterr().out
        assert len(screen.splitlines()) > 2
        assert all("".join(text.split()) in "".join(screen.split()) for text in kept), screen
        if sum(max(1, math.ceil(cell_len(line) / 80)) for line in screen.splitlines()) > 35:
            too_long.append(screen)
    assert not too_long, "\n".join(too_long)
