"""A model from Hugging Face, asked whether a statement follows from a text."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from mlflow_judgekit.calling.local_networks import (
    Entailment,
    Network,
    TextToText,
    entailment_class,
)
from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import InputError, JudgeError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.models import LOCAL_MODEL

_BATCH = 8
_MOST_TOKENS = 4096
_MOST_UNKNOWN = 0.2
_NAME_ANOTHER = Message(
    "Name an NLI model, as in {example}, a text-to-text model, or a folder that holds one.",
    example=LOCAL_MODEL,
)


class Unreadable(InputError):
    """The model would see only a part of this text."""


@dataclass(frozen=True)
class Reading:
    log_odds: float
    tokens: int
    seconds: float


class LocalModel:
    def __init__(self, network: Network) -> None:
        self.network = network
        positions = getattr(network.module.config, "max_position_embeddings", _MOST_TOKENS)
        self._limit = min(network.tokenizer.model_max_length, positions, _MOST_TOKENS)
        self._readings: dict[tuple[str, str], Reading] = {}

    def read(self, text: str, statements: Sequence[str]) -> list[Reading]:
        """Return the odds that each statement holds. Each pair is computed once."""
        key = digest(text)
        new = [s for s in dict.fromkeys(statements) if (key, s) not in self._readings]
        if new:
            self._require_known_script(text)
        # A batch is padded to its longest row, so rows of like length go together.
        new.sort(key=len)
        for batch in batched(new, _BATCH):
            for statement, reading in zip(batch, self._compute(text, batch), strict=True):
                self._readings[key, statement] = reading
        return [self._readings[key, statement] for statement in statements]

    def _require_known_script(self, text: str) -> None:
        tokenizer = self.network.tokenizer
        tokens = tokenizer(text, return_offsets_mapping=True, verbose=False)
        spans = zip(tokens["input_ids"], tokens["offset_mapping"], strict=True)
        unknown = sum(end - start for i, (start, end) in spans if i == tokenizer.unk_token_id)
        if unknown > _MOST_UNKNOWN * len(text):
            raise Unreadable(
                "The local model has no tokens for {share:.0%} of this text. Use a model that "
                "reads its language: {example} reads Japanese.",
                example=LOCAL_MODEL,
                share=unknown / len(text),
            )

    def _compute(self, text: str, statements: Sequence[str]) -> list[Reading]:
        import torch

        started = time.perf_counter()
        batch = self.network.encode(text, statements)
        lengths = batch["attention_mask"].sum(dim=1).tolist()
        if max(lengths) > self._limit:
            raise Unreadable(
                "The text and a statement take {tokens:,} tokens, and the local model reads "
                "{limit:,}. Use a model with a longer context.",
                tokens=max(lengths),
                limit=self._limit,
            )
        with torch.inference_mode():
            odds = self.network.log_odds(batch)
        seconds = (time.perf_counter() - started) / len(statements)
        return [Reading(x, tokens, seconds) for x, tokens in zip(odds, lengths, strict=True)]


@lru_cache(maxsize=2)
def load_model(name: str) -> LocalModel:
    """Load a model by its Hugging Face name, or from a folder."""
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError as error:
        raise JudgeError(
            "A local:/ model needs torch and transformers. Install this package with its `local` "
            'extra: in a clone, pip install ".[local]".'
        ) from error
    # `local:/srv/model` names the folder /srv/model.
    folders = (Path(name).expanduser(), Path("/", name))
    source = next((str(f) for f in folders if (f / "config.json").is_file()), name)
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    bar_hook = transformers.logging.set_tqdm_hook(_hide_loading_bar)
    try:
        return LocalModel(_network(source))
    except (OSError, ValueError) as error:
        failure = Message(
            "The local model {name!r} cannot be loaded: {error}",
            name=name,
            error=str(error).partition("\n")[0],
        )
        raise JudgeError(joined(failure, _NAME_ANOTHER)) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(bar_hook)


def _hide_loading_bar(make_bar: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Switching all bars off would hide the progress of a download too."""
    if options.get("desc") == "Loading weights":
        options = options | {"disable": True}
    return make_bar(*args, **options)


def _network(source: str) -> Network:
    """The config tells the kind of model, so that the wrong kind costs no large download."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(source)
    # BART's NLI models have a decoder too, so a classifier is looked for first.
    entailment = entailment_class(config)
    classifies = any("Classification" in kind for kind in config.architectures or ())
    if entailment is None and (classifies or not config.is_encoder_decoder):
        failure = Message(
            "The local model {name!r} is no text-to-text model, and its config names no class "
            "'entailment'.",
            name=source,
        )
        raise JudgeError(joined(failure, _NAME_ANOTHER))
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    if entailment is not None:
        module = _weights(transformers.AutoModelForSequenceClassification, source, torch.float32)
        return Entailment(tokenizer, module, entailment)
    # Over twice as fast where the processor has it, and far slower where it is emulated.
    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    return TextToText(tokenizer, _weights(transformers.AutoModelForSeq2SeqLM, source, dtype))


def _weights(kind: Any, source: str, dtype: Any) -> Any:
    module, loading = kind.from_pretrained(source, dtype=dtype, output_loading_info=True)
    if missing := loading["missing_keys"]:
        failure = Message(
            "The local model {name!r} lacks weights such as {weight}, so its verdicts would be "
            "random.",
            name=source,
            weight=min(missing),
        )
        raise JudgeError(joined(failure, _NAME_ANOTHER))
    return module
