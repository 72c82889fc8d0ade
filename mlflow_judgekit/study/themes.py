"""Grouping short texts, such as reviewers' reasons, by their wording. It needs no model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from mlflow_judgekit.core.digest import wording

# Texts form one theme if their cosine similarity is at least this, on average.
SAME_THEME = 0.25
# The same for a report's themes, which compare only the words that name a subject.
_SAME_SUBJECT = 0.28
# A word that is in at most this share of the reasons counts in full, since it may name a theme.
_THEME_SHARE = 0.15
# Fewer reasons cannot show that a word is common to all subjects, so they count as this many.
_FEWEST_REASONS = 25
# The work grows with the square of this. Further texts are grouped only with their copies.
_MOST_COMPARED = 1500

# Chinese and Japanese put no space between words, and one of their characters says much more.
_DENSE = "\u3040-\u30ff\u3400-\u9fff"
_DENSE_CHARACTER = re.compile(f"[{_DENSE}]")
_RUN = re.compile(rf"([{_DENSE}]+)|([^\W{_DENSE}]+)")
_HIRAGANA = re.compile("[\u3040-\u309f]+")

# Any reason may use these, whatever it is about: "wrong price" and "wrong name" share no theme.
_GENERAL_WORDS = re.compile(
    r"\b(a|an|the|this|that|it|its|they|them|their|we|of|to|for|in|on|at|by|with|as|and|or|but|so"
    r"|is|are|was|were|be|been|has|have|had|do|does|did|should|not|no|\w+n['’]t|(?<=['’])s"
    r"|wrong(ly)?|incorrect(ly)?|errors?|mistakes?|bad|missing|omit(s|ted)?|mention(s|ed)?"
    r"|says?|said|tells?|told|gives?|gave|given|ask(s|ed)?"
    r"|(agent|assistant|bot|response|answer|user|customer)s?|reply)\b"
    r"|間違|誤り?|違[ういっ]|案内|回答|返信|説明|伝え|記載|触れ|抜け|お客様|顧客|担当者|ユーザー?"
)


def similarities(texts: Sequence[str], others: Sequence[str]) -> NDArray[np.float64]:
    """Return how alike each text is to each of the others, from 0 to 1.

    It is the cosine of their character n-grams, where those that many texts share count for less.
    """
    if not any(map(_ngrams, texts)) or not others:
        return np.zeros((len(texts), len(others)))
    # Importing scikit-learn is slow, and most commands never need it.
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer=_ngrams, sublinear_tf=True)
    vectors = vectorizer.fit_transform([*texts, *others])
    return np.asarray((vectors[: len(texts)] @ vectors[len(texts) :].T).toarray())


def themes_of(texts: Sequence[str]) -> list[list[int]]:
    """Return the positions of each theme's texts.

    The largest theme comes first, and in each theme the most typical text does.
    """
    if len(texts) < 2:
        return [[0]] if texts else []
    alike = similarities(texts, texts)
    return [
        sorted(theme, key=lambda position: -alike[position, theme].sum().round(9))
        for theme in _clusters(alike, SAME_THEME)
    ]


def titled_themes(texts: Sequence[str], background: Sequence[str] = ()) -> list[list[int]]:
    """Like `themes_of`, for a report in which each theme's first text stands as its title.

    `background` is other texts by the same people. They show which words are in every reason, such
    as "refund" in a shop, which a few texts cannot.
    """
    copies = defaultdict(list)
    for position, text in enumerate(texts):
        copies[wording(text)].append(position)
    commonest = sorted(copies, key=lambda text: -len(copies[text]))
    compared, themes = commonest[:_MOST_COMPARED], [[text] for text in commonest]
    if len(compared) > 1:
        others = [text for text in dict.fromkeys(map(wording, background)) if text not in copies]
        alike = _shared_subjects(compared, others[:_MOST_COMPARED])
        weights = np.array([len(copies[text]) for text in compared])

        def as_title(one: int, theme: list[int]) -> tuple[float, int]:
            # Of two texts that are equally typical, the shorter is the more general.
            return -(alike[one, theme] @ weights[theme]).round(9), len(compared[one])

        themes[: len(compared)] = [
            [compared[one] for one in sorted(theme, key=partial(as_title, theme=theme))]
            for theme in _clusters(alike, _SAME_SUBJECT)
        ]
    found = ([position for text in theme for position in copies[text]] for theme in themes)
    return sorted(found, key=len, reverse=True)


def _shared_subjects(texts: Sequence[str], background: Sequence[str]) -> NDArray[np.float64]:
    """Return the cosine of each two texts' subject words, in which common ones count for less."""
    if not any(map(_subject_words, texts)):
        return np.eye(len(texts))
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.metrics.pairwise import cosine_similarity

    uses = CountVectorizer(analyzer=_subject_words, binary=True).fit_transform(
        [*texts, *background]
    )
    total = max(uses.shape[0], _FEWEST_REASONS)
    used_by = np.maximum(np.asarray(uses.sum(axis=0)), _THEME_SHARE * total)
    weights = np.log((1 + total) / used_by)
    return np.asarray(cosine_similarity(uses[: len(texts)].multiply(weights)))


def _subject_words(text: str) -> list[str]:
    words: list[str] = []
    for dense, word in _RUN.findall(_GENERAL_WORDS.sub(" ", text)):
        words += _ngrams(dense) if dense else [_stem(word)]
    return words


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    """Give "escalates" and "escalation" one form. A stemmer holds state, so none is shared."""
    from snowballstemmer.english_stemmer import EnglishStemmer

    return str(EnglishStemmer().stemWord(word))


def _clusters(alike: NDArray[np.float64], least: float) -> list[list[int]]:
    from sklearn.cluster import AgglomerativeClustering

    clustering = AgglomerativeClustering(
        n_clusters=None, metric="precomputed", linkage="average", distance_threshold=1 - least
    )
    themes = defaultdict(list)
    for position, theme in enumerate(clustering.fit_predict(np.clip(1 - alike, 0, 1))):
        themes[theme].append(position)
    return sorted(themes.values(), key=len, reverse=True)


def _ngrams(text: str) -> list[str]:
    ngrams = []
    for dense, word in _RUN.findall(wording(text)):
        run, sizes = (dense, (1, 2)) if dense else (f" {word} ", (3, 4))
        ngrams += [run[at : at + size] for size in sizes for at in range(len(run) - size + 1)]
    # Hiragana alone is mostly grammar, which texts on any subject share.
    return [ngram for ngram in ngrams if not _HIRAGANA.fullmatch(ngram)]
