"""The CPU time of each verb on recorded verdicts, on SQLite. No model is called."""

import time

from benchmarks.common import fresh_store, loopback, parser, print_table


def fill(size):
    """Store labelled traces. The judge `every` has a verdict on each, and `tenth` on 1 in 10."""
    import mlflow
    from mlflow.entities import AssessmentSource

    import mlflow_judgekit as jk

    answers = ("fail", "pass", "pass")
    rows = [{"inputs": f"q{n}", "outputs": f"a{n}", "label": answers[n % 3]} for n in range(size)]
    jk.import_labels(rows, "graded")
    judge, person = AssessmentSource("LLM_JUDGE", "openai:/any"), AssessmentSource("HUMAN", "ann")
    for case in jk.load_labels("graded"):
        n = int(case.outputs[1:])
        given = [("every", answers[n % 3 if n % 7 else 0], judge)]
        given += [("tenth", *given[0][1:])] if n % 10 == 0 else []
        given += [("few", answers[n % 3], person)] if n % 20 == 0 else []
        for name, value, source in given:
            mlflow.log_feedback(trace_id=case.trace_id, name=name, value=value, source=source)


def main():
    size = 400 if parser(__doc__).parse_args().quick else 1000
    loopback()
    import mlflow_judgekit as jk

    verbs = {
        "evaluate": lambda judge: jk.evaluate(judge, "graded", recorded=True),
        "estimate": lambda judge: jk.estimate(judge, labels="few", recorded=True),
        "score": lambda judge: jk.score(judge, queue=False, recorded=True),
        "review": lambda judge: jk.review(judge, recorded=True),
    }

    def seconds(verb, judge):
        started = time.process_time()
        verb(judge)
        return f"{time.process_time() - started:.1f}"

    with fresh_store():
        fill(size)
        # The first use pays for the imports.
        jk.evaluate("tenth", "few", recorded=True).to_markdown()
        rows = [[name, seconds(v, "every"), seconds(v, "tenth")] for name, v in verbs.items()]
    print_table(["Verb", "A verdict on every trace (CPU s)", "On 1 in 10 (CPU s)"], rows)


if __name__ == "__main__":
    main()
