"""Held-out kappa before and after aligning the real local model on a label file."""

from benchmarks.common import fresh_store, loopback, parser, print_table


def main():
    arguments = parser(__doc__)
    arguments.add_argument("labels", help="a label file with reasons")
    arguments.add_argument("--fail-if", action="append", required=True, help="a first statement")
    options = arguments.parse_args()
    loopback()
    import mlflow_judgekit as jk
    from mlflow_judgekit.core.models import LOCAL_MODEL

    with fresh_store():
        judge = jk.policy_judge("local", fail_if=options.fail_if, model=LOCAL_MODEL)
        labels = jk.import_labels(options.labels, "local")
        alignment = jk.align(judge, labels[:10] if options.quick else labels)
    found, kept = alignment.comparison, sum(g.kept for g in alignment.guidelines)
    kappas = [
        f"{side.kappa:.2f} ({side.kappa_low:.2f} to {side.kappa_high:.2f})"
        for side in (found.baseline, found.candidate)
    ]
    print_table(
        ["Traces", "Kappa before", "Kappa after", "Fixed", "Broken", "Kept", "Decision"],
        [[found.n, *kappas, found.fixed, found.broken, kept, found.decision]],
    )


if __name__ == "__main__":
    main()
