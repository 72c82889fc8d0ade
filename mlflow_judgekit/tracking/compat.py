"""The only module that names MLflow's private parts. Each is looked up when it is first needed.

A caller that has a public way to do the same uses `find` or `attribute`, and falls back on None.
One that has none uses `require`, so that only its own feature fails, with a clear error.
"""

from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from typing import Any

import mlflow

from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.core.message import Message, joined

_ADAPTERS = "mlflow.genai.judges.adapters"
_DATABRICKS = "mlflow.utils.databricks_utils"
_PARSING = "mlflow.genai.judges.utils.parsing_utils"
_STRIP = "_strip_markdown_code_blocks"
_METRICS = "mlflow.entities.trace_metrics"
_MODEL_UTILS = "mlflow.metrics.genai.model_utils"

# Our name for each part, then its module and its name there. An empty name is the module itself.
PRIVATE_NAMES = {
    "InstructionsJudge": ("mlflow.genai.judges.instructions_judge", "InstructionsJudge"),
    "base_url_fallback": (f"{_ADAPTERS}.gateway_adapter", "_get_base_url_fallback_endpoint"),
    "gateway_reply_reader": (f"{_ADAPTERS}.gateway_adapter", _STRIP),
    "is_context_window_error": (f"{_ADAPTERS}.utils", "is_context_window_error"),
    "is_response_format_error": (f"{_ADAPTERS}.utils", "is_response_format_error"),
    "litellm_reply_reader": (f"{_ADAPTERS}.litellm_adapter", _STRIP),
    "model_cost": ("mlflow.genai.utils.llm_utils", "_lookup_model_cost"),
    "parse_model_uri": (_MODEL_UTILS, "_parse_model_uri"),
    "parse_response_message": (f"{_ADAPTERS}.gateway_adapter", "_parse_response_message"),
    "provider_instance": (_MODEL_UTILS, "_get_provider_instance"),
    "response_format": ("mlflow.genai.utils.message_utils", "pydantic_to_response_format"),
    "retrieved_chunks": ("mlflow.genai.utils.trace_utils", "extract_retrieval_context_from_trace"),
    "safety_prompt": ("mlflow.genai.judges.prompts.safety", "SAFETY_TYPESAFE_PROMPT_INSTRUCTIONS"),
    "sanitize_justification": (_PARSING, "_sanitize_justification"),
    "send_chat_request": (f"{_ADAPTERS}.utils", "send_chat_request"),
    "strip_code_blocks": (_PARSING, _STRIP),
    "structured_reply_reader": ("mlflow.genai.judges.utils.invocation_utils", _STRIP),
    # The parts of tracking.
    "AggregationType": (_METRICS, "AggregationType"),
    "MetricAggregation": (_METRICS, "MetricAggregation"),
    "MetricViewType": (_METRICS, "MetricViewType"),
    "TracingClient": ("mlflow.tracing.client", "TracingClient"),
    "active_experiment_id": ("mlflow.tracking.fluent", "_get_experiment_id"),
    "artifact_repository": (
        "mlflow.store.artifact.artifact_repository_registry",
        "get_artifact_repository",
    ),
    "artifact_uri_with_profile": (
        "mlflow.utils.uri",
        "add_databricks_profile_info_to_artifact_uri",
    ),
    "context_tags": ("mlflow.tracking.context.registry", "resolve_tags"),
    "databricks_queues": ("mlflow.genai.databricks.review_queues", ""),
    "host_credentials": ("mlflow.utils.credentials", "get_default_host_creds"),
    "http_request": ("mlflow.utils.rest_utils", "http_request"),
    "in_databricks_runtime": (_DATABRICKS, "is_in_databricks_runtime"),
    "label_schemas": ("mlflow.genai.label_schemas", ""),
    "notebook_workspace_url": (_DATABRICKS, "get_workspace_url"),
    "request_workspace": ("mlflow.utils.workspace_context", "get_request_workspace"),
    "review_queues": ("mlflow.genai.review_queues", ""),
    "scorer_digest": ("mlflow.genai.scorers.scorer_utils", "get_scorer_definition_digest"),
    "scorer_versions": ("mlflow.genai.scorers.registry", "list_scorer_versions"),
    "workspace_in_secrets": (_DATABRICKS, "get_workspace_info_from_databricks_secrets"),
}

# The private attributes of MLflow's scorers, under our names for them.
PRIVATE_ATTRIBUTES = {
    "base_url": "_base_url",
    "build_system_message": "_build_system_message",
    "build_user_message": "_build_user_message",
    "ensemble_members": "_scorers",
    "extra_headers": "_extra_headers",
    "memalign_judge": "_base_judge",
    "model_api_mode": "_model_api_mode",
    "response_format_model": "_create_response_format_model",
    "scorer_function": "_original_func",
    "workspace_client": "_get_workspace_client",
}

# The parts of MLflow's tracking stores, which have no public interface, under our names for them.
STORE_ATTRIBUTES = {
    "add_assessment": "create_assessment",
    "add_spans": "log_spans",
    "add_trace": "start_trace",
    "artifact_root": "artifact_root_uri",
    "count_traces": "query_trace_metrics",
    "database_uri": "db_uri",
    "get_experiment": "get_experiment",
    "get_trace_info": "get_trace_info",
    "get_trace_infos": "batch_get_trace_infos",
    "get_traces": "batch_get_traces",
    "open_session": "ManagedSessionMaker",
    "set_trace_tag": "set_trace_tag",
}


def find(name: str) -> Any:
    """Return one of PRIVATE_NAMES, or None if this version of MLflow lacks it."""
    module, attribute = PRIVATE_NAMES[name]
    try:
        found = import_module(module)
        return attrgetter(attribute)(found) if attribute else found
    except (ImportError, AttributeError):
        return None


def wrap(name: str, wrapper: Callable[[Any], Any]) -> None:
    """Replace a function among PRIVATE_NAMES by `wrapper` of it, unless this MLflow lacks it."""
    if function := find(name):
        module, attribute = PRIVATE_NAMES[name]
        setattr(import_module(module), attribute, wrapper(function))


def attribute(owner: object, name: str) -> Any:
    """Return one of PRIVATE_ATTRIBUTES of a scorer, or None if it lacks that."""
    return getattr(owner, PRIVATE_ATTRIBUTES[name], None)


def require(name: str, consequence: Message) -> Any:
    """Return one of PRIVATE_NAMES, or raise an error that starts with `consequence`."""
    if (found := find(name)) is None:
        raise missing(".".join(filter(None, PRIVATE_NAMES[name])), consequence)
    return found


def require_attribute(owner: object, name: str, consequence: Message) -> None:
    """Raise unless a scorer has one of PRIVATE_ATTRIBUTES, where None would be a wrong guess."""
    if not hasattr(owner, PRIVATE_ATTRIBUTES[name]):
        raise missing(PRIVATE_ATTRIBUTES[name], consequence)


def missing(part: str, consequence: Message) -> JudgekitError:
    cause = Message(
        "MLflow {version} lacks {part}, which this needs. Upgrade mlflow-judgekit, or install "
        "MLflow 3.19.",
        version=mlflow.__version__,
        part=part,
    )
    return JudgekitError(joined(consequence, cause))


def tracking_store(uri: str) -> Any:
    """Return the store behind MLflow's clients, or None if it is out of reach."""
    client = find("TracingClient")
    return getattr(client(uri), "store", None) if client else None


def store_attribute(store: object, name: str) -> Any:
    """Return one of STORE_ATTRIBUTES of a store, or None if it lacks that."""
    return getattr(store, STORE_ATTRIBUTES[name], None)


def plain_judge_class() -> Any:
    """Return the class of what `make_judge` builds."""
    from mlflow.genai.judges import make_judge

    return find("InstructionsJudge") or type(make_judge("any", "{{ outputs }}", "openai:/any"))


def is_memalign_judge(scorer: object) -> bool:
    # The class is known by its name, since importing it needs MemAlign's own libraries.
    return type(scorer).__name__ == "MemoryAugmentedJudge"


def upload_spans(artifact_uri: str, tracking_uri: str, spans_json: str) -> None:
    """Store a trace's spans as its artifact."""
    consequence = Message("Traces cannot be written to this store.")
    uri = require("artifact_uri_with_profile", consequence)(artifact_uri, tracking_uri)
    repository = require("artifact_repository", consequence)(uri)
    if not hasattr(repository, "upload_trace_data"):
        raise missing("upload_trace_data", consequence)
    repository.upload_trace_data(spans_json)
