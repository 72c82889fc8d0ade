"""Run the demo several times on the real local model, and show how far its figures move."""

import time
from collections import Counter
from statistics import median

from benchmarks.common import fresh_store, loopback, parser, print_table


def spread(values, form="g"):
    low, middle, high = (format(x, form) for x in (min(values), median(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def tally(values):
    return ", ".join(f"{value} {count}" for value, count in Counter(values).most_common())


def row(language, cases, comparisons):
    return [
        *(language, cases),
        spread([each.baseline.kappa for each in comparisons], ".2f"),
        spread([each.candidate.kappa for each in comparisons], ".2f"),
        spread([each.fixed for each in comparisons]),
        spread([each.broken for each in comparisons]),
        tally(each.decision for each in comparisons),
    ]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--lang", action="append", choices=["en", "ja"], help="by default, both")
    arguments.add_argument("--model", help="a local:/ model; by default, the demo's")
    arguments.add_argument("--runs", type=int, default=5)
    options = arguments.parse_args()
    loopback()
    from mlflow_judgekit.demo import demo

    rows = []
    for language in options.lang or ["en", "ja"]:
        results = []
        for _ in range(1 if options.quick else options.runs):
            started = time.process_time()
            # No run reuses another's verdicts. The model scores each pair only once.
            with fresh_store() as folder:
                result = demo(options.model, language, folder / "demo", lambda step: None)
            if not results:
                print(f"{result}\n\nThe first run took {time.process_time() - started:.0f} CPU s.")
            kept = [each.text for each in result.alignment.guidelines if each.kept]
            print(result.alignment.recommendation, kept, flush=True)
            results.append(result)
        rows += [
            row(language, "training, cross-fitted", [r.alignment.comparison for r in results]),
            row(language, "set aside", [r.comparison for r in results]),
        ]
    columns = ["Language", "Cases", "Kappa before", "Kappa after", "Fixed", "Broken", "Decisions"]
    print_table(columns, rows)


if __name__ == "__main__":
    main()
