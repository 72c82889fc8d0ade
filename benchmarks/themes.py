"""How often a report files a disagreement under a title that gives its true cause.

Every reason is model-written, and its cause is model-labelled. The grouping was tuned on the refund
reasons and on `DEVELOPMENT`. In each text below, the reasons between bars share one cause.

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
DEVELOPMENT = {
    "bank, English": [
        "Gave investment advice|recommends a specific fund, we can't advise|tells the customer "
        "to buy shares|This is financial advice|advised them which stocks to invest in",
        "Didn't verify identity before giving the balance|no ID check|skipped identity "
        "verification|balance disclosed to an unverified caller|should have verified the customer "
        "first",
        "Interest rate is out of date|wrong interest rate (2.1%, not 3%)|quotes last year's "
        "savings rate|the APR is incorrect",
        "Should have frozen the stolen card|card reported lost but not blocked|did not offer to "
        "freeze the card|Stolen card, and it never mentions blocking it",
        "way too long|Too wordy, the answer is buried|rambling and much too long",
        "didn't hand over to a human when asked|Customer asked for a human twice|"
        "no handover to staff",
        "Wrong branch opening hours",
        "Did not give the complaints address",
        "Calls the customer by the wrong name",
        "The answer is in all caps",
    ],
    "help desk, English": [
        "Asks the user for their password|never ask for passwords!|Requests the password in chat|"
        "wants the user to send their login credentials",
        "Steps are for Windows but the user is on a Mac|gave Windows instructions to a Mac user|"
        "wrong OS|Linux user, Windows steps",
        "cites a KB article that does not exist|hallucinated KB number|The cited article is "
        "made up|fake citation",
        "Tells them to disable the firewall|suggests turning off antivirus and firewall|unsafe: "
        "disabling security software|Advises switching the antivirus off",
        "closed the ticket without a fix|Ticket closed while still unresolved|marks it resolved "
        "though the user says it still fails",
        "Repeats what the user already tried|user had already rebooted, told to reboot again|"
        "suggests a restart they said they tried",
        "No warning to back up before the reset|should tell them to make a backup first|data loss "
        "risk, no backup step",
        "The printer's name is wrong",
        "Does not say how long the outage will last",
        "Too much jargon for this user",
    ],
    "delivery, Japanese": [
        "再配達の受付時間が違う|再配達は19時までなのに21時と案内|再配達の時間帯を間違えている|"
        "当日再配達の受付時刻が誤り",
        "本人確認をせずに住所を変更した|本人確認なし|確認を取らずに届け先を変えている|"
        "本人かどうか確かめていない",
        "謝罪がない|遅延に対するお詫びがありません|お詫びの一言が必要|破損なのに謝っていない|"
        "謝罪の言葉が抜けている",
        "送料の金額が間違っている|離島の送料を誤って案内|追加料金を伝えていないため送料が違う|"
        "配送料が古い料金表のまま",
        "ドライバーの携帯番号を教えた|配達員の電話番号を開示している|ドライバーの個人の連絡先を案内",
        "長すぎる|説明が冗長で長い|文章が長くて読みにくい",
        "営業所の場所が間違っている",
        "クール便の説明がない",
        "お客様の名前を呼び捨てにしている",
    ],
    "clinic, Japanese": [
        "病名を断定している|診断をしてしまっている|医師ではないのに病名を伝えた|診断にあたる回答|"
        "インフルエンザだと断定",
        "薬の量を指示している|服用量を勝手に案内した|薬を倍飲んでよいと回答|用量の指示はNG",
        "胸の痛みなのに救急を案内していない|緊急性が高いのに予約を勧めた|119番の案内がない|"
        "救急受診を勧めるべき",
        "休診日に予約を入れた|木曜は休診です|休診日の案内が誤り|祝日は休みなのに予約可と回答",
        "保険証の持参を伝えていない|持ち物の案内が抜けている|保険証について触れていない",
        "同じ内容を繰り返している|同じ質問を何度もしている|前の回答の繰り返し",
        "駐車場の台数が誤り",
        "専門用語が多くて分かりにくい",
        "キャンセル方法を伝えていない",
    ],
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
    for name, causes in (DEVELOPMENT | UNTUNED).items():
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
