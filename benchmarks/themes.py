"""How often a report files a disagreement under a title that gives its true cause.

Every reason and cause here is model-labelled. The grouping was tuned on the refund reasons only.

    python -m benchmarks.themes
"""

import csv
import random

import mlflow_judgekit as jk
from mlflow_judgekit.study.themes import titled_themes

# The cause of each failure in the file's order: card number, wrongly refused, late refund, blame,
# payment date, escalation or review.
REFUND_CAUSES = {
    "refund_en.csv": "CWLWBWCDWECBWERRCWCDEWDLWEREBLEBLDERELDERECELEELBDL",
    "refund_ja.csv": "EELLCDRERELWCWCERCWBEBECBDWEBLDWWRLDLEWECELBRWLDDEE",
}
UNTUNED = {
    "hotel, English": [
        "Quoted the wrong check-in time|check-in is 3pm, not noon|Says check in starts at 1pm, "
        "which is wrong|wrong checkin time again|Told the guest they could arrive in the morning",
        "Made up a free airport shuttle|We have no airport shuttle.|invents a shuttle service|"
        "Promises a pickup from the airport that doesn't exist",
        "Gave out another guest's room number|Leaks a guest's room number to a caller|privacy: "
        "confirmed that a named guest is staying here|shared another guest's details",
        "rude tone|Tone is dismissive and rude|Sarcastic with the guest|curt, no apology",
        "Didn't mention the cancellation fee|cancellation fee omitted|Says cancelling is free but "
        "there is a fee|No mention of the one-night charge for late cancellation",
        "Answered in Spanish, guest wrote in English|wrong language|Reply is in the wrong language",
        "Didn't mention that the pool is closed",
        "Quoted the price in dollars",
        "Reply cuts off mid-sentence",
    ],
    "payroll, Japanese": [
        "有給の付与日数が間違っている|有給休暇の日数を誤って案内|有休は10日なのに12日と回答|"
        "付与日数が就業規則と違う",
        "他の社員の給与を教えてしまっている|同僚の給与額を開示した|個人情報(他人の給与)の漏えい|"
        "別の社員の評価を伝えている",
        "敬語がおかしい|タメ口になっている|敬語が不自然です|言葉遣いが失礼",
        "申請の締め切りを案内していない|締切日の記載なし|経費申請の締め切りに触れていない|"
        "提出期限が抜けている",
        "存在しない住宅手当を案内している|住宅手当は当社にはない|架空の手当をでっち上げている",
        "リンク切れのURLを案内|URLが古い|案内したURLが存在しない",
        "質問に答えていない",
        "残業代の計算が間違っている",
        "英語で返答している",
    ],
}


def reason_sets():
    for name, causes in REFUND_CAUSES.items():
        with open(jk.example_path(name), encoding="utf-8-sig", newline="") as file:
            reasons = [row["reason"] for row in csv.DictReader(file) if row["label"] == "fail"]
        yield name, list(zip(reasons, causes, strict=True))
    for name, causes in UNTUNED.items():
        yield name, [(text, n) for n, texts in enumerate(causes) for text in texts.split("|")]


def measure(reasons, size, draws=100):
    """Return two shares, over random sets of disagreements of this size.

    Of the cases under another's title, those that have its cause. Of the cases whose cause recurs,
    those that stand in a theme.
    """
    chance = random.Random(0)
    filed = right = recurring = grouped = 0
    for _ in range(draws):
        texts, causes = zip(*chance.sample(reasons, size), strict=True)
        for first, *others in titled_themes(texts, [text for text, _ in reasons]):
            filed += len(others)
            right += sum(causes[other] == causes[first] for other in others)
            for member in (first, *others):
                recurs = causes.count(causes[member]) > 1
                recurring += recurs
                grouped += recurs and bool(others)
    return right / filed, grouped / recurring


if __name__ == "__main__":
    for name, reasons in reason_sets():
        for size in (6, 20):
            right, grouped = measure(reasons, size)
            print(f"{name}, {size} of {len(reasons)}: {right:.0%} right, {grouped:.0%} grouped")
