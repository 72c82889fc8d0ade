"""The models that our messages, help, docs and examples name.

`tests/test_model_names.py` keeps every file to these, and fails once one has a shutdown date.
"""

EXAMPLE_MODEL = "openai:/gpt-5.4-mini"
LARGER_EXAMPLE_MODEL = "openai:/gpt-5.4"
DATABRICKS_EXAMPLE_MODEL = "databricks:/databricks-llama-4-maverick"
# The demo's judge: an NLI model that reads English and Japanese.
LOCAL_MODEL = "local:/MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"


def leaves_local_model(old: object, new: object) -> bool:
    """Whether a judge moves from a local model to a hosted one, and so loses its temperature.

    A local model's temperature only makes its repeats differ, and many hosted models refuse any.
    """
    return str(old).startswith("local:/") and not str(new).startswith("local:/")


def can_write(model: str, model_api: object = None) -> bool:
    """Whether a model can word a guideline. Some can only choose among given answers."""
    return not model.startswith(("local:/", "typesafe:/")) and model_api != "decisions"
