"""The two kinds of local model. Each gives the log odds that a statement follows from a text."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

# The third option matters: offered only yes and no, the model says yes to what is merely related.
_QUESTION = (
    '{text}\n\nBased on the paragraph above can we conclude that "{statement}"?\n\n'
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no"
)
_ANSWERS = ("yes", "it", "no")

Tokens = Mapping[str, Any]


class Network(Protocol):
    tokenizer: Any
    module: Any

    def encode(self, text: str, statements: Sequence[str]) -> Tokens:
        """Return a padded batch with a row for each statement. Nothing is cut."""

    def log_odds(self, batch: Tokens) -> list[float]: ...


class TextToText:
    """A model such as Flan-T5, which is asked a question. Only its first word is read."""

    def __init__(self, tokenizer: Any, module: Any) -> None:
        self.tokenizer, self.module = tokenizer, module
        self._answers = [tokenizer.encode(word, add_special_tokens=False)[0] for word in _ANSWERS]

    def encode(self, text: str, statements: Sequence[str]) -> Tokens:
        questions = [_QUESTION.format(text=text, statement=s) for s in statements]
        return _tokens(self.tokenizer, questions)

    def log_odds(self, batch: Tokens) -> list[float]:
        ids = batch["input_ids"]
        first = ids.new_full((len(ids), 1), self.module.config.decoder_start_token_id)
        output = self.module(**batch, decoder_input_ids=first, use_cache=False)
        return _log_odds_of(0, output.logits[:, 0, self._answers])


class Entailment:
    """A natural language inference (NLI) model, which classifies a premise and a hypothesis."""

    def __init__(self, tokenizer: Any, module: Any, entailment: int) -> None:
        self.tokenizer, self.module, self._entailment = tokenizer, module, entailment
        if module.config.model_type == "deberta-v2":
            skip_unused_distances(module)
            skip_unused_tokens(module)

    def encode(self, text: str, statements: Sequence[str]) -> Tokens:
        return _tokens(self.tokenizer, [text] * len(statements), list(statements))

    def log_odds(self, batch: Tokens) -> list[float]:
        return _log_odds_of(self._entailment, self.module(**batch).logits)


def entailment_class(config: Any) -> int | None:
    """Return the class that means "it follows", if the model's config names one among others."""
    names = config.id2label or {}
    found = [int(n) for n, name in names.items() if str(name).lower().startswith("entail")]
    return found[0] if len(found) == 1 and len(names) > 1 else None


def skip_unused_distances(module: Any) -> None:
    """Make a DeBERTa model faster on short texts, with the same results.

    Each layer scores every distance between two tokens that the longest text could hold, and then
    picks out those that occur. For a short text that is much of its work, so each layer is handed
    only the distances that can occur.
    """

    def narrow(attention: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if (embeddings := options.get("rel_embeddings")) is None:
            return None
        # The embeddings run from the farthest token on one side to the farthest on the other.
        middle = len(embeddings) // 2
        reach = attention.pos_ebd_size = min(middle, args[0].shape[1])
        return args, options | {"rel_embeddings": embeddings[middle - reach : middle + reach]}

    for part in module.modules():
        if hasattr(part, "pos_ebd_size"):
            part.register_forward_pre_hook(narrow, with_kwargs=True)


def skip_unused_tokens(module: Any) -> None:
    """Make a DeBERTa classifier faster, with the same results.

    It classifies by the first token alone, so after the last attention no other token matters.
    """
    after_last_attention = module.deberta.encoder.layer[-1].attention.output
    after_last_attention.register_forward_pre_hook(
        lambda _, inputs: tuple(states[:, :1] for states in inputs)
    )


def _tokens(tokenizer: Any, *texts: list[str]) -> Tokens:
    batch: Tokens = tokenizer(*texts, return_tensors="pt", padding=True, verbose=False)
    return batch


def _log_odds_of(answer: int, logits: Any) -> list[float]:
    """Return each row's log odds of one answer against all the others together."""
    others = [column for column in range(logits.shape[1]) if column != answer]
    logits = logits.float()
    return list((logits[:, answer] - logits[:, others].logsumexp(dim=1)).tolist())
