"""Every verb, run in Japanese on Japanese data, shows no English and stores the same figures."""

import html
import re
from pathlib import Path

import mlflow
import openpyxl
import pytest
from rich.cells import cell_len

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.language import LANGUAGES
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.labels.queues import api_of
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.report.document import Diff, Document, Headline, Table
from mlflow_judgekit.report.html import to_html
from mlflow_judgekit.report.markdown import to_markdown
from mlflow_judgekit.report.terminal import to_text
from testbed.endpoint import verdict

MODEL = "openai:/scripted"
GUIDELINE = "送料を含めた金額で判断する。"
CRITERIA = {"正確性": "内容が正しい。", "丁寧さ": "言葉遣いが良い。"}
# What stays as it is: commands, code, addresses, ids, quoted values, and names in MLflow's UI.
CODE = re.compile(
    r"`[^`]*`|^ *judgekit .*|https?://\S+|'[^'\n]*'|View full trace|\(routed\)"
    r"|show\(\S*\)|row \d+|total \S*= \d+|[\w./-]*[_./=-][\w./=-]*(\([^\n]*\))?",
    re.M | re.A,
)
NAMES = {
    *("tone", "judgekit", "align", "evaluate", "compare", "mlflow", "python", "openai", "scripted"),
    *("true", "false", "utc", "assess", "slices", "periods", "inputs", "outputs", "labels"),
    *("policy", "json", "html", "csv", "xlsx", "excel", "yaml", "none", "file", "name"),
    *("model", "since", "label", "imported"),
}


def english_in(text):
    words = re.findall(r"(?<!\w)[A-Za-z]{3,}(?!\w)", CODE.sub(" ", text), re.A)
    return sorted({word for word in words if word.lower() not in NAMES})


def visible(page):
    page = re.sub(r"<(style|script).*?</\1>", "", page, flags=re.S)
    return html.unescape(re.sub(r"<[^>]*>", "\n", re.sub(r"</?code>", "`", page)))


def judge(*rules, **options):
    return jk.policy_judge("tone", rules=["丁寧に答える。", *rules], model=MODEL, **options)


def script(call):
    if "無言" in call.user:
        return "分かりません"
    is_kind = "承知" in call.user
    slips = "送料" in call.user and GUIDELINE not in call.system
    slips |= "厳しく" in call.system and "番号1" in call.user
    return verdict("pass" if is_kind != slips else "fail", rationale="言葉遣いで判断しました。")


def rows(count=40, start=0):
    def row(number):
        is_kind = number % 2
        reply = "承知いたしました。" if is_kind else "できません。"
        extra = "送料は別です。" if number % 7 == 0 else "無言" if number == 3 else ""
        return {
            "inputs": f"返金できますか。注文番号{number}",
            "outputs": f"{reply}{extra}番号{number}",
            "label": "合格" if is_kind else "不合格",
            "reason": "送料を含めていない。" if extra else "言葉遣い。",
            "窓口": ("電話", "チャット")[number % 4 // 2],
        }

    return [row(number) for number in range(start, start + count)]


def unlabelled(count, start):
    return [row | {"label": None, "reason": None} for row in rows(count, start)]


def results():
    first, strict = judge(), judge("厳しく見る。")
    yield jk.read_labels(rows())
    yield jk.import_labels([*rows(), *unlabelled(6, 100)], "tone")
    labels = jk.load_labels("tone")
    yield jk.export_labels("tone", "labels.csv")
    yield jk.check_labels("tone")
    yield jk.review("tone", n=2)
    yield jk.export_labels("tone", "handout.xlsx", unlabelled=True)
    yield jk.evaluate(first, labels, dry_run=True)
    yield (evaluation := jk.evaluate(first, labels, repeats=2))
    yield jk.load_evaluation(evaluation.run_id)
    yield jk.evaluate([first], labels, repeats=1)
    yield jk.watch(first)
    yield jk.history("tone")
    yield jk.gate(first, labels, repeats=1)
    yield jk.compare(first, strict, labels, repeats=1)
    yield jk.compare(first, [strict, judge(GUIDELINE)], labels, repeats=1)
    votes = [{"人": row["label"], "判定": "合格"} for row in rows(8)]
    yield jk.agreement(votes, "人", "判定")
    yield jk.score(first, unlabelled(8, 0), queue=False)
    yield jk.score([first], unlabelled(8, 0), queue=False)
    worse = [row | {"outputs": "できません。"} for row in unlabelled(12, 0)]
    yield jk.regress(first, unlabelled(12, 0), worse, by="窓口")
    yield jk.estimate(first, unlabelled(30, 200), labels=labels)
    yield jk.cascade(strict, first, labels)
    yield jk.cascade(judge("手早く。"), first, labels, max_loss=0.3)
    yield jk.review("tone", pick="second-look", judges=[evaluation.run_id], n=3)
    votes = [
        row | {"id": str(number), "reviewer": name, "label": "合格" if number % step else "不合格"}
        for name, step in (("佐藤", 2), ("鈴木", 3))
        for number, row in enumerate(rows(12))
    ]
    yield jk.check_labels(jk.read_labels(votes))
    yield jk.probe(first, labels, only="padding", repeats=2, sample=8)
    yield jk.align(first, labels, guidelines=[GUIDELINE])
    yield jk.export_judge(first, "tone.yaml")


def rubric_script(call):
    marks = [5 if "承知" in call.user else 2, 3 if "送料" in call.user else 5]
    if "無言" in call.user:
        return "分かりません"
    named = [name for name in CRITERIA if name in call.system]
    result = marks if len(named) > 1 else marks[list(CRITERIA).index(named[0])]
    return verdict(result, rationale="模範解答と比べました。\n改善案: 送料を案内する。")


def rubric_results():
    rubric = jk.rubric_judge("tone", CRITERIA, model=MODEL)
    answers = [
        {"inputs": row["inputs"], "outputs": row["outputs"], "模範解答": "承ります。"}
        for row in rows(12)
    ]
    graded = [row | {"正確性": 1 + n % 5, "丁寧さ": 5 - n % 2} for n, row in enumerate(answers)]
    yield (evaluations := jk.evaluate(rubric, graded, repeats=1))
    yield evaluations["正確性"]
    yield jk.score(rubric, answers)
    at_once = jk.rubric_judge("tone", CRITERIA, model=MODEL, one_call=True)
    yield jk.score(at_once, answers, queue=False)
    yield jk.regress(rubric, answers, [row | {"outputs": "できません。"} for row in answers[1:]])


def conversation_results():
    def chat(row):
        texts = [row["inputs"], "確認いたします。", "まだですか。", row["outputs"]]
        return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]

    chats = [
        {"会話": chat(row), "label": row["label"], "reason": row["reason"]}
        for row in [*rows(16), *unlabelled(1, 100)]
    ]
    first, guided = (judge(*rules, fields=["conversation"]) for rules in ([], [GUIDELINE]))
    yield jk.import_labels(chats, "tone")
    labels = jk.load_labels("tone")
    yield jk.evaluate(first, labels, repeats=1)
    yield jk.compare(first, guided, labels, repeats=1)
    jk.register_judge(first)
    yield jk.review("tone")


def period_results():
    """Quality falls for three weeks, and the fourth has no verdict."""
    replies = [
        (week, "承知いたしました。" if number < kind else "できません。")
        for week, kind in enumerate((9, 5, 1))
        for number in range(10)
    ]
    traces = [
        Case(str(n), f"質問{n}", reply, timestamp_ms=1_772_452_800_000 + week * 7 * 86_400_000)
        for n, (week, reply) in enumerate([*replies, (3, "無言")])
    ]
    for by in ("day", "week"):
        yield jk.estimate(judge(), traces, labels=rows(), by=by, timezone="Asia/Tokyo")


@pytest.fixture
def japanese(monkeypatch):
    monkeypatch.setenv("JUDGEKIT_LANG", "ja")


@pytest.mark.parametrize(
    ("reports", "answering"),
    [
        (results, script),
        (rubric_results, rubric_script),
        (conversation_results, script),
        (period_results, script),
    ],
)
def test_no_report_holds_english(reports, answering, japanese, experiment, endpoint):
    endpoint.script = answering
    found = []
    for number, result in enumerate(reports()):
        # A prompt is shown as the model reads it.
        whole = result.document()
        blocks = [block for block in whole.blocks if not isinstance(block, Diff)]
        document = Document(whole.title, blocks)
        texts = {
            "terminal": to_text(document, 120),
            "screen": to_text(document, 120, full=False),
            "html": visible(to_html(document)),
            "markdown": re.sub(r"\\(.)", r"\1", to_markdown(document)),
        }
        for kind, text in texts.items():
            if words := english_in(text):
                found.append(f"{number} {type(result).__name__}, {kind}: {' '.join(words)}")
    assert not found, "\n".join(found)


def test_japanese_wraps_to_the_width_and_starts_no_line_with_punctuation():
    text = "ジャッジは 20 件のうち 3 件を見逃しました。" * 9
    table = Table("", ["高精度ジャッジの呼び出し", "理由"], [[1, text]])
    for width in range(40, 60):
        lines = to_text(Document("", [Headline(text), table]), width).split("\n")
        assert max(map(cell_len, lines)) <= width
        assert all(cell_len(line) > width - 8 for line in lines[: lines.index("") - 1])
        assert not any(line.lstrip().startswith(("。", "件")) for line in lines)


def test_advice_around_a_step_on_its_own_line_still_fills_its_lines():
    step = "`judgekit review tone --pick second-look --n 30`"
    advice = "あと 30 件のラベルがあれば結論が出ますので担当者に確認を依頼してください。" * 3
    headline = Headline("結論", next_step=f"{advice}{step} {advice}")
    lines = to_text(Document("", [headline]), 50).split("\n")[1:]
    place = lines.index(f"  {step}")
    assert all(cell_len(line) > 42 for line in [*lines[: place - 1], *lines[place + 1 : -1]])


def test_the_model_is_sent_the_same_and_the_figures_are_the_same(experiment, endpoint, monkeypatch):
    sent, found = [], []

    def recording(call):
        sent[-1].add((call.system, call.user))
        return script(call)

    endpoint.script = recording
    chat = [{"role": role, "content": "返金"} for role in ("user", "assistant", "user")]
    cases = [row | {"inputs": {"messages": chat}} for row in rows(16)]
    for language in LANGUAGES:
        sent.append(set())
        # No verdict is reused from the other language's run.
        monkeypatch.setenv("JUDGEKIT_HOME", str(Path(language).resolve()))
        labels = jk.read_labels(cases, language=language)
        result = jk.evaluate(judge(), labels, repeats=1, language=language)
        varying = ("run_id", "url", "usage", "label_changes")
        found.append({k: v for k, v in result.to_dict().items() if k not in varying})
    assert sent[0] == sent[1] != set()
    assert found[0] == found[1]


def test_a_run_is_stored_in_its_language_and_read_in_the_readers(experiment, endpoint):
    endpoint.script = script
    labels = [*jk.read_labels(rows(8)), Case("odd", "質問", "回答", labels=(Label("保留"),))]
    result = jk.evaluate(judge(), labels, repeats=1, language="ja")
    assert "カッパ係数" in str(result)
    assert "カッパ係数" not in result.to_markdown(language="en")
    page = mlflow.artifacts.load_text(f"runs:/{result.run_id}/report.html")
    assert '<html lang="ja">' in page
    assert english_in(visible(page)) == []
    assert "labels that are not pass or fail" in str(jk.load_evaluation(result.run_id))
    again = jk.load_evaluation(result.run_id, language="ja")
    assert "にないラベル" in str(again)
    assert english_in(visible(again.to_html())) == []


def test_a_queue_keeps_its_language_until_another_is_asked_for(experiment):
    def instruction():
        return api_of(TraceStore(experiment)).question("tone").instruction

    jk.import_labels(unlabelled(6, 0), "tone")
    jk.register_judge(judge())
    jk.review("tone", n=1, language="ja")
    assert english_in(instruction()) == []
    assert "丁寧に答える。" in instruction()
    jk.review("tone", n=1)
    assert "ルール" in instruction()
    jk.review("tone", n=1, language="en")
    assert "Rules" in instruction()


def test_a_japanese_workbook_reads_back_in_english(experiment):
    jk.import_labels(unlabelled(2, 0), "tone")
    jk.export_labels("tone", "handout.xlsx", unlabelled=True, language="ja")
    book = openpyxl.load_workbook("handout.xlsx")
    sheet = book["labels"]
    assert [cell.value for cell in sheet[1]][:5] == ["質問", "回答", "ラベル", "理由", "担当者"]
    assert sheet.data_validations.dataValidation[0].formula1 == '"合格,不合格"'
    assert english_in("\n".join(row[0] for row in book["policy"].values)) == []
    sheet["C2"], sheet["C3"], sheet["D3"], sheet["E3"] = "合格", "不合格", "冷たい。", "佐藤"
    book.save("handout.xlsx")
    jk.import_labels("handout.xlsx", "tone")
    labels = {label.value: label for case in jk.load_labels("tone") for label in case.labels}
    assert len(jk.load_labels("tone")) == 2
    assert sorted(map(PASS_FAIL.read, labels)) == ["fail", "pass"]
    assert ("冷たい。", "佐藤") in {(label.reason, label.reviewer) for label in labels.values()}


@pytest.mark.parametrize(
    "command",
    [
        "--lang ja evaluate tone",
        "evaluate tone --lang ja",
        "labels --lang ja import 不明.csv --judge tone",
        "labels import 壊れた.csv --judge tone --lang ja",
        "labels check tone --lang ja",
        "judge create 壊れた.yaml --lang ja",
        "judge create 不明.yaml --lang ja",
        "labels import . --judge tone --lang ja",
        "history tone --lang ja",
        "review tone --since 昨日 --lang ja",
        "agreement 壊れた.csv --human 人 --judge 判定 --lang ja",
    ],
)
def test_common_errors_hold_no_english(command, experiment, judgekit):
    Path("壊れた.csv").write_text("inputs,outputs,label\n質問,,合格\n", encoding="utf-8")
    Path("壊れた.yaml").write_text("name: tone\n", encoding="utf-8")
    done = judgekit(*command.split())
    assert done.exit_code == 2
    assert done.stderr.startswith("エラー: ")
    assert english_in(done.stderr) == []
    assert judgekit("history", "tone").stderr.startswith("Error: ")
