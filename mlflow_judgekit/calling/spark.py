"""Scores a Spark DataFrame. It uses no RDD or SparkContext, so it suits Spark Connect too."""

from collections.abc import Callable, Mapping
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.fields import Fields, nothing_to_judge, require_single_replies
from mlflow_judgekit.calling.limits import check_limits
from mlflow_judgekit.calling.spark_calls import Calls, digest_of, driver_settings
from mlflow_judgekit.calling.spark_chunks import ChunkedTable, drop_table
from mlflow_judgekit.calling.spark_worker import ADDED, CASE, STOP_CODES, Job
from mlflow_judgekit.core.errors import (
    InputError,
    JudgeError,
    JudgekitError,
    require_count,
)
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.judges.passing import with_passing
from mlflow_judgekit.judges.registry import JudgeLike, resolve_judge


@with_language
def score_spark(
    judge: JudgeLike,
    frame: Any,
    *,
    inputs: str = "inputs",
    outputs: str = "outputs",
    expectations: str = "expectations",
    trace: str = "trace",
    parse_json: bool = False,
    table: str | None = None,
    concurrency: int = 32,
    partitions: int = 4,
    max_calls: int | None = None,
    credentials: Callable[[], Mapping[str, str]] | None = None,
    passing: object = None,
    chunk_rows: int = 10_000,
) -> Any:
    """Judge each row of a Spark DataFrame once.

    Args:
        judge: An MLflow scorer, a registered judge's name or `NAME@VERSION`, or a judge file.
        frame: The Spark DataFrame to score.
        inputs: The column that holds what the app was asked.
        outputs: The column that holds the app's replies.
        expectations: The column that holds expectations. Text in it is the reference answer.
        trace: A column of `Trace.to_json()`, for a scorer that reads spans.
        parse_json: Whether the text in those columns is JSON, as in a table of traces.
        table: A new table to save the result in. Without it, the result is checkpointed.
        concurrency: The most calls in flight over the whole job.
        partitions: The number of Spark tasks, which share `concurrency` equally.
        max_calls: The most model calls for the whole job, retries included.
        credentials: A function that runs on each worker and returns environment variables, such
            as OPENAI_API_KEY.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no". With it `verdict` is "pass" or "fail", and otherwise the judge's word.
        chunk_rows: With `table`, verdicts are saved after about this many rows. If the job is cut
            short, the same call continues from there.

    Returns:
        A Spark DataFrame with the columns of `frame`, and `verdict`, `rationale`, `error`,
        `input_tokens`, `output_tokens` and `cost`. Using it makes no further call.

    Raises:
        JudgeError: The judge had to stop. The error's `scored` attribute holds the result so far.
        BudgetError: The job needs more calls than `max_calls` allows.

    Example:
        >>> replies = spark.table("main.support.replies")
        >>> scored = jk.score_spark("refund_policy", replies, inputs="question", outputs="answer")
        >>> scored.groupBy("verdict").count().show()
    """
    if not hasattr(frame, "mapInArrow"):
        raise InputError(
            "score_spark takes a Spark DataFrame, not a {kind}. Make one with spark.table() or "
            "spark.createDataFrame().",
            kind=type(frame).__name__,
        )
    require_count("concurrency", concurrency)
    require_count("partitions", partitions)
    require_count("chunk_rows", chunk_rows)
    check_limits(concurrency, max_calls)
    scorer = with_passing(resolve_judge(judge), passing)
    names = {"inputs": inputs, "outputs": outputs, "expectations": expectations, "trace": trace}
    columns = _columns(scorer, frame, names)
    _check_output(frame, table)
    rows = _count(scorer, frame, columns)
    job = Job(scorer, concurrency, None, parse_json, driver_settings(), credentials)
    calls = Calls(job, partitions, max_calls)
    cases = _as_cases(frame, columns)
    if table is None:
        calls.afford(rows)
        scored = calls.scored(cases, rows).toDF(*frame.columns, *ADDED).localCheckpoint(eager=True)
    else:
        with ChunkedTable(frame.sparkSession, table) as chunks:
            sizes = chunks.stage(cases, digest_of(job), rows, chunk_rows)
            calls.afford(sum(sizes.values()))
            chunks.score(sizes, calls.scored)
            scored = chunks.save(cases.drop(CASE).columns, frame.columns)
    _check_result(scored, table)
    return scored


def _columns(scorer: Scorer, frame: Any, names: dict[str, str]) -> dict[str, Any]:
    """Return the column of each field that the frame has."""
    require_single_replies(scorer)
    fields = Fields(scorer)
    for field, name in names.items():
        if name not in frame.columns and (name != field or field in fields.required):
            raise InputError(
                "There is no column {name!r} for the judge's {field}. Name one of these with "
                "{field}=: {columns}.",
                name=name,
                field=field,
                columns=", ".join(frame.columns),
            )
    if taken := [name for name in frame.columns if name.lower() in ADDED]:
        raise InputError(
            "Scoring adds the column {name!r}. Rename or drop yours first.", name=taken[0]
        )
    return {
        field: frame[f"`{name.replace('`', '``')}`"]
        for field, name in names.items()
        if name in frame.columns and (field != "trace" or fields.uses_trace)
    }


def _check_output(frame: Any, table: str | None) -> None:
    """Find out before any call that the result can be kept."""
    spark = frame.sparkSession
    if frame.isStreaming:
        raise InputError("score_spark cannot take a stream. Call it from foreachBatch.")
    try:
        if table is None:
            spark.range(1).localCheckpoint(eager=True)
            return
        exists = spark.catalog.tableExists(table)
        if not exists:
            # Making it empty proves the name, the column names and the right to write.
            frame.limit(0).write.saveAsTable(table, mode="errorifexists")
            drop_table(spark, table)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if table:
            problem = Message(
                "The table {table!r} cannot be made: {error}", table=table, error=cause
            )
        else:
            problem = Message("This compute cannot checkpoint: {error}", error=cause)
        remedy = Message("Pass table= a new table that you may create.")
        raise InputError(joined(problem, remedy)) from error
    if exists:
        raise InputError(
            "The table {table!r} exists already. Name a new one, or drop it.", table=table
        )


def _count(scorer: Scorer, frame: Any, columns: dict[str, Any]) -> int:
    from pyspark.sql import functions

    require_single_replies(scorer)
    needed = Fields(scorer).required
    counts = [functions.count(column) for column in (functions.lit(1), *map(columns.get, needed))]
    rows, *filled = frame.agg(*counts).first()
    if rows and 0 in filled:
        raise nothing_to_judge(scorer.name, [needed[filled.index(0)]])
    return int(rows)


def _as_cases(frame: Any, columns: dict[str, Any]) -> Any:
    """Add the column that a worker reads each case from."""
    from pyspark.sql import functions

    fields = [column.alias(field) for field, column in columns.items()] or [functions.lit(None)]
    case = functions.to_json(functions.struct(*fields), {"ignoreNullFields": "false"})
    # Spark cannot hand Python a column with a dot in its name, so they travel by number.
    return frame.withColumn(CASE, case).toDF(*(f"c{i}" for i in range(len(frame.columns))), CASE)


def _check_result(scored: Any, table: str | None) -> None:
    from pyspark.sql import functions

    errors = scored["error"]
    stops = [
        functions.max(functions.when(errors.startswith(c), errors)) for c in STOP_CODES.values()
    ]
    rows, verdicts, one_error, *stopped = scored.agg(
        functions.count("*"), functions.count("verdict"), functions.max(errors), *stops
    ).first()
    if not any(stopped) and (verdicts or not rows):
        return
    error_type: type[JudgekitError] = JudgeError
    problem: str = Message("No row got a verdict. One error: {error}", error=one_error)
    for (kind, code), text in zip(STOP_CODES.items(), stopped, strict=True):
        if text:
            error_type, problem = kind, text.removeprefix(code)
    error = error_type(
        joined(problem, _where_rows_are(verdicts, rows, table, any(stopped)), separator="\n")
    )
    error.scored = scored  # type: ignore[attr-defined]
    raise error


def _where_rows_are(verdicts: int, rows: int, table: str | None, is_kept: bool) -> Message:
    done = Message("{verdicts:,} of {rows:,} rows have a verdict.", verdicts=verdicts, rows=rows)
    if table:
        place = Message("All rows are in the table {table!r}.", table=table)
    else:
        place = Message("All rows are in this error's `scored` attribute.")
    step = Message("Score those with no verdict again.")
    if table and is_kept:
        step = Message("Drop it and make the same call again, which pays only for the other rows.")
    return joined(done, place, step)
