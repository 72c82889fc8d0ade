"""Write a judge to a YAML file, with the record of what it learned from."""

import os
import textwrap
from pathlib import Path
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.files import holds_something_else, write_whole
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.secrets import public_address
from mlflow_judgekit.core.step import option
from mlflow_judgekit.judges.carried import carried_record, packed_in, with_record
from mlflow_judgekit.judges.copying import copy_judge, require_known_address, require_plain
from mlflow_judgekit.judges.identity import identify, places_of_secrets
from mlflow_judgekit.judges.judge_file import judge_from, settings_of
from mlflow_judgekit.judges.parts import address_of
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.judges.yaml_file import yaml_entry
from mlflow_judgekit.study.candidates import load_candidate
from mlflow_judgekit.study.evaluation import is_run_id
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.learning import packed_record
from mlflow_judgekit.workflows.judge.result import ExportedJudge

_RECORD_COMMENT = (
    "# Digests of the cases that this judge learned from, and its held-out verdicts on them.\n"
    "# Keep them, even if you edit the prompt.\n"
)
_RECORD_WIDTH = 96


@with_language
def export_judge(
    judge: JudgeLike,
    path: str | os.PathLike[str],
    *,
    passing: object = None,
    overwrite: bool = False,
) -> ExportedJudge:
    """Write a `make_judge` judge to a YAML file, which every command takes in place of a name.

    An aligned judge takes along its record of what it learned from, so that `gate` can test it
    fairly in any store. The file holds no key, and none of the cases' text beyond the prompt.

    Args:
        judge: A `make_judge` judge, a registered "name" or "name@version", a YAML file, or the
            run id of an alignment.
        path: Where to write. It ends in .yaml or .yml.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        overwrite: Whether to replace a file that exists and holds something else.

    Returns:
        An `ExportedJudge`, with the `path`, the judge's `digest`, and the number of cases on which
        the file has `held_out` verdicts.

    Example:
        >>> jk.export_judge("refund_policy@2", "refund.yaml")
    """
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".yaml", ".yml"):
        raise InputError("{target} must end in .yaml or .yml.", target=target)
    studied = StudiedJudge(
        load_candidate(str(judge)) if is_run_id(judge) else judge, passing=passing
    )
    require_known_address(require_plain(studied.scorer))
    _require_no_key(studied.scorer)
    description = with_record(studied.scorer.description, _record_of(studied))
    settings = settings_of(copy_judge(studied.scorer, description=description))
    if identify(judge_from(settings)).digest != studied.info.digest:
        raise InputError(
            "{name!r} has a setting that a YAML file cannot hold. Keep this judge in Python.",
            name=studied.info.name,
        )
    data = _as_yaml(settings).encode()
    if not overwrite and holds_something_else(target, data):
        raise InputError(
            "{target} exists, and holds something else. Choose another name, or give {overwrite}.",
            target=target,
            overwrite=option("overwrite", True),
        )
    write_whole(target, data)
    record = carried_record(description)
    return ExportedJudge(
        name=studied.info.name,
        version=studied.info.version,
        digest=studied.info.digest,
        path=str(target),
        held_out=len(record.held_out.verdicts) if record and record.held_out else 0,
        unexplained_guidelines=len(studied.lineage.unexplained),
    )


def _require_no_key(judge: Scorer) -> None:
    base_url, headers = address_of(judge)
    if headers or places_of_secrets(judge) or (base_url and base_url != public_address(base_url)):
        raise InputError(
            "{name!r} has extra_headers, a key in inference_params, or a password or a query in "
            "base_url. A file could leak them, and the judge is not the same without them. Give "
            "keys through the environment instead.",
            name=judge.name,
        )


def _record_of(judge: StudiedJudge) -> str | None:
    """Return the record that the judge carries, unless this store knows of more that it learned."""
    carried = carried_record(judge.scorer.description)
    if (
        carried
        and not judge.lineage.built_in
        and set(judge.lineage.origins) <= set(carried.origins)
    ):
        return packed_in(judge.scorer.description)
    packed = packed_record(judge)
    if packed is None and judge.lineage.learned:
        raise InputError(
            "{name!r} learned from too many cases to take its record along, and without one it "
            "cannot be tested fairly. Use it with the store in which it was aligned.",
            name=judge.scorer.name,
        )
    return packed


def _as_yaml(settings: dict[str, Any]) -> str:
    entries = [yaml_entry(key, value) for key, value in settings.items() if key != "learned_from"]
    if record := settings.get("learned_from"):
        lines = textwrap.wrap(record, _RECORD_WIDTH, break_on_hyphens=False)
        entries += [_RECORD_COMMENT, yaml_entry("learned_from", "\n".join(lines))]
    return "".join(entries)
