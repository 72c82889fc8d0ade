"""Grouping short texts, such as reviewers' reasons, by their wording. It needs no model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mlflow_judgekit.core.digest import wording

# Texts form one theme if their cosine similarity is at least this, on average.
SAME_THEME = 0.25
# A title must hold for every text under it. Unrelated texts share more in English than in Japanese.
_SAME_TITLE = 0.3
# The work grows with the square of this. Further texts are grouped only with their copies.
_MOST_COMPARED = 1500

# Chinese and Japanese put no space between words, and one of their characters says much more.
_DENSE = "\u3040-\u30ff\u3400-\u9fff"
_DENSE_CHARACTER = re.compile(f"[{_DENSE}]")
_RUN = re.compile(rf"([{_DENSE}]+)|([^\W{_DENSE}]+)")
_HIRAGANA = re.compile("[\u3040-\u309f]+")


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
    as "the agent", which a few texts cannot.
    """
    copies = defaultdict(list)
    for position, text in enumerate(texts):
        copies[wording(text)].append(position)
    commonest = sorted(copies, key=lambda text: -len(copies[text]))
    compared, themes = commonest[:_MOST_COMPARED], [[text] for text in commonest]
    if len(compared) > 1:
        others = [text for text in dict.fromkeys(map(wording, background)) if text not in copies]
        alike = similarities(compared, [*compared, *others[:_MOST_COMPARED]])[:, : len(compared)]
        weights = np.array([len(copies[text]) for text in compared])
        is_dense = sum(bool(_DENSE_CHARACTER.search(text)) for text in compared) > len(compared) / 2

        def as_title(one: int, theme: list[int]) -> tuple[float, int]:
            # Of two texts that are equally typical, the shorter is the more general.
            return -(alike[one, theme] @ weights[theme]).round(9), len(compared[one])

        themes[: len(compared)] = [
            [compared[one] for one in sorted(theme, key=partial(as_title, theme=theme))]
            for theme in _clusters(alike, SAME_THEME if is_dense else _SAME_TITLE)
        ]
    found = ([position for text in theme for position in copies[text]] for theme in themes)
    return sorted(found, key=len, reverse=True)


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
