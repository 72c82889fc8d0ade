"""Recorded verdicts of real judges on LLMBar and ReaLMistake, checked against scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from benchmarks.stats_common import parser, print_table
from mlflow_judgekit import stats

JUDGES = {
    "llmbar": ("gpt4_plain", "gpt4_rules", "gpt4_cot", "chatgpt_plain", "chatgpt_rules"),
    "realmistake_repeats": ("gpt4_", "gpt35_"),
    "realmistake_prompts": ("gpt4_p1",),
}
PAIRS = (
    ("gpt4_plain", "gpt4_rules"),
    ("gpt4_rules", "gpt4_cot"),
    ("chatgpt_plain", "chatgpt_rules"),
)


def judge_rows(folder):
    for name, prefixes in JUDGES.items():
        frame = pd.read_csv(folder / f"{name}.csv")
        for prefix in prefixes:
            runs = [frame[column] for column in frame if column.startswith(prefix)]
            result = stats.agreement(frame["human"], runs)
            theirs = [cohen_kappa_score(frame["human"][run.notna()], run.dropna()) for run in runs]
            np.testing.assert_allclose(result.kappa_runs, theirs)
            yield (
                f"{name} `{prefix.rstrip('_')}`",
                f"{result.n} × {result.repeats}",
                f"{result.agreement:.4f}",
                f"{result.kappa:.4f} ({result.kappa_low:.2f} to {result.kappa_high:.2f})",
                "" if result.kappa_std is None else f"{result.kappa_std:.4f}",
                len(result.unstable) if result.repeats > 1 else "",
                round(result.error_rate * result.n * result.repeats),
            )


def comparison_rows(folder):
    frame = pd.read_csv(folder / "llmbar.csv")
    for before, after in PAIRS:
        result = stats.compare(frame["human"], [frame[before]], [frame[after]])
        change = f"{result.kappa_delta:+.2f} ({result.delta_low:+.2f} to {result.delta_high:+.2f})"
        yield f"`{before}` to `{after}`", change, result.fixed, result.broken, result.decision


def main():
    arguments = parser(__doc__)
    arguments.add_argument("folder", type=Path, help="holds llmbar.csv and realmistake_*.csv")
    folder = arguments.parse_args().folder
    columns = ("Judge", "Traces × runs", "Agreement", "Kappa (95%)", "SD", "Flip", "No verdict")
    print_table(columns, judge_rows(folder))
    print_table(("LLMBar", "Change (90%)", "Fixed", "Broken", "Decision"), comparison_rows(folder))


if __name__ == "__main__":
    main()
