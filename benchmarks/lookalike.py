"""Run the real local judge on the 72 look-alike answers, as its YAML file defines it."""

from benchmarks.common import fresh_store, loopback, parser, print_table

loopback()

import mlflow_judgekit as jk  # noqa: E402
from mlflow_judgekit.report.figures import estimate  # noqa: E402


def main():
    quick = parser(__doc__).parse_args().quick
    labels = jk.read_labels(jk.example_path("lookalike_en.csv"), "lookalike")
    with fresh_store():
        judge = jk.example_path("lookalike_en.yaml")
        result = jk.evaluate(judge, labels[:6] if quick else labels, repeats=1)
    kinds = [part for part in result.slices if part.tag == "kind"]
    print_table(
        (
            *("Agreement", "Kappa (95% interval)", *(part.value for part in kinds)),
            *("Brier score (base rate)", "Seconds a verdict"),
        ),
        [
            (
                f"{result.agreement:.1%}",
                estimate(result.kappa, result.kappa_low, result.kappa_high),
                *(f"{round(part.agreement * part.n)} of {part.n}" for part in kinds),
                f"{result.calibration.brier:.3f} ({result.calibration.brier_base:.3f})",
                f"{result.usage.latency_median:.2f}",
            )
        ],
    )


if __name__ == "__main__":
    main()
