"""What other people and tools call the columns of a label file."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

# These count only where a file lacks the role's own headers. The best come first.
OTHER_NAMES = {
    "id": (
        *("case_id", "example_id", "item_id", "sample_id", "record_id", "row_id", "task_id"),
        *("test_id", "uid", "uuid", "ケースid", "管理番号", "識別子", "番号", "通番", "連番"),
        *("項番", "no", "#"),
    ),
    "inputs": (
        *("prompt", "query", "instruction", "instructions", "questions", "question_text"),
        *("input_text", "prompt_text", "query_text", "user_input", "user_query", "user_question"),
        *("user_prompt", "user_message", "user_request", "customer_message", "customer_question"),
        *("customer_query", "inquiry", "enquiry", "質問文", "質問内容", "ご質問", "設問", "問い"),
        *("問い合わせ", "問合せ", "問い合わせ内容", "問合せ内容", "お問い合わせ", "お問合せ"),
        *("お問い合わせ内容", "入力文", "プロンプト", "クエリ", "指示", "ユーザー入力"),
        *("ユーザー発話", "q"),
    ),
    "outputs": (
        *("reply", "completion", "generation", "generated_text", "generated_answer", "answer_text"),
        *("output_text", "response_text", "actual_output", "model_output", "model_response"),
        *("model_answer", "llm_output", "llm_response", "llm_answer", "ai_response", "ai_answer"),
        *("bot_response", "bot_reply", "agent_response", "agent_reply", "assistant_response"),
        *("assistant_message", "assistant", "回答文", "回答内容", "ai回答", "aiの回答", "応答"),
        *("返答", "返信", "返信内容", "出力文", "生成文", "生成結果"),
    ),
    # Names such as "verdict" and "score" are left out, since a judge's column may bear them.
    "label": (
        *("human_label", "human_verdict", "human_rating", "human_score", "expert_label"),
        *("gold_label", "labels", "annotation", "annotations", "人手ラベル", "人手評価"),
        *("人手判定", "正解ラベル"),
    ),
    "reason": (
        *("reasons", "human_reason", "reviewer_comment", "expert_comment", "justification"),
        *("explanation", "critique", "comment", "comments", "notes", "note", "判定理由"),
        *("評価理由", "根拠", "コメント", "備考", "メモ"),
    ),
    "reviewer": (
        *("reviewers", "reviewer_name", "reviewer_id", "reviewed_by", "annotator", "annotators"),
        *("annotator_name", "annotator_id", "annotated_by", "rater", "raters", "rater_id"),
        *("labeler", "labeller", "labeler_id", "labeled_by", "labelled_by", "evaluator"),
        *("worker_id", "completed_by", "評価者", "評価者名", "評価者id", "評価担当者", "判定者"),
        *("採点者", "確認者", "レビュアー", "レビュワー", "レビューア", "アノテーター"),
        "アノテータ",
    ),
}
# These name a case only together with its reply, so a file without replies cannot use them.
QUESTION_IDS = ("question_id", "qid", "query_id", "prompt_id", "質問id", "質問番号")
# A record may keep its fields one level down, under one of these keys.
WRAPPERS = ("data", "fields", "row", "record", "item", "example", "metadata", "meta", "human")
_REMARK = re.compile(
    "reason|rationale|comment|note|remark|explanation|justification|critique|feedback|"
    "理由|根拠|コメント|備考|メモ"
)
_ASKED = re.compile("question|query|prompt|input|request|message|ticket|質問|問い|問合|発話|入力")
_ASKER = re.compile("user|customer|ユーザ|顧客|お客")
_FACT_ABOUT = re.compile(
    "(ids?|no|number|type|kind|category|name|version|variant|template|lang|language|date|time|"
    "番号|種別|種類|分類|区分|名|日|日時|者)$"
)
_JAPANESE = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")


def fold(name: object) -> str:
    """Reduce a header to the form in which its cases and widths are equal."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


@lru_cache(maxsize=4096)
def bare(name: str) -> str:
    """As `fold`, and "User Query", "user_query" and "userQuery" are equal too."""
    return re.sub(r"[ _.-]", "", fold(name))


def is_remark(name: str) -> bool:
    """Tell whether a header says that its column holds remarks about the reply."""
    return _REMARK.search(fold(name)) is not None


def suggests_questions(name: str, cells: Sequence[object]) -> bool:
    """Tell whether a header points to the questions, which may then be as short as a search."""
    texts = [cell for cell in cells if isinstance(cell, str) and re.search(r"[^\W\d_]{2}", cell)]
    if 2 * len(texts) <= len(cells) or _FACT_ABOUT.search(bare(name)):
        return False
    # A column such as `user` may hold only names, which are mostly one word.
    has_words = any(len(text.split()) > 1 or is_prose(text) for text in texts)
    return bool(_ASKED.search(fold(name)) or (has_words and _ASKER.search(fold(name))))


def is_mostly_prose(cells: Sequence[object]) -> bool:
    return 3 * sum(map(is_prose, cells)) >= len(cells) > 0


def is_prose(cell: object) -> bool:
    """Tell whether a cell reads as a sentence, and not as a name, a category or a date."""
    if not isinstance(cell, str):
        return False
    words = re.findall(r"[^\W\d_]{2,}(?=[\s,.!?]|$)", cell[:200])
    is_question = cell.rstrip().endswith(("?", "？"))
    return is_question or len(words) >= 4 or len(_JAPANESE.findall(cell[:200])) >= 10
