"""How a local model is loaded and read, on tiny models with random weights. None is downloaded."""

import math

import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.calling.local import LocalCaller
from mlflow_judgekit.calling.local_model import load_model
from mlflow_judgekit.calling.local_networks import Entailment, TextToText, skip_unused_distances
from mlflow_judgekit.core.case import Case

pytestmark = pytest.mark.model

WORDS = ["[PAD]", "[UNK]", "[SEP]", "yes", "it", "no", "Agent", ":", "good", "bad"]
NLI = ["entailment", "neutral", "contradiction"]
SMALL = {"vocab_size": len(WORDS), "num_attention_heads": 2, "num_hidden_layers": 2}
SIZES = {
    "bert": {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 32},
    "deberta-v2": {"hidden_size": 8, "intermediate_size": 8, "pooler_hidden_size": 8},
    "bart": {"d_model": 16, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "decoder_layers": 1},
    "t5": {"d_model": 8, "d_ff": 8, "d_kv": 4, "decoder_start_token_id": 0},
}


def tiny(kind, classes=None, **settings):
    import torch
    import transformers

    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(classes))} if classes else {}
    config = transformers.AutoConfig.for_model(kind, **SMALL, **SIZES[kind], **names, **settings)
    auto = "AutoModelForSequenceClassification" if classes else "AutoModelForSeq2SeqLM"
    return getattr(transformers, auto).from_config(config).eval()


def saved(folder, module):
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        "$A [SEP]", "$A [SEP] $B [SEP]", [("[SEP]", 2)]
    )
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    module.save_pretrained(folder)
    return str(folder)


def verdict(folder, reply="good"):
    judge = jk.policy_judge("local", fail_if=["bad"], model=f"local:{folder}")
    return LocalCaller(judge)(Case("a", None, reply))


@pytest.mark.parametrize(
    ("kind", "classes", "network"),
    [("bert", NLI, Entailment), ("bart", NLI, Entailment), ("t5", None, TextToText)],
)
def test_the_config_in_a_folder_tells_the_kind_of_model(tmp_path, kind, classes, network):
    folder = saved(tmp_path, tiny(kind, classes))
    assert type(load_model(folder).network) is network
    assert verdict(folder).value in ("pass", "fail")


def test_loading_prints_nothing_and_leaves_other_progress_bars_on(tmp_path, capsys):
    import huggingface_hub.utils
    import transformers

    folder = saved(tmp_path, tiny("bert", NLI))
    were_off = huggingface_hub.utils.are_progress_bars_disabled()
    capsys.readouterr()
    load_model(folder)
    assert capsys.readouterr() == ("", "")
    assert huggingface_hub.utils.are_progress_bars_disabled() == were_off
    assert transformers.logging.set_tqdm_hook(None) is None


@pytest.mark.parametrize(
    ("classes", "chances", "failing"),
    [
        (NLI, [0.6, 0.3, 0.1], 0.6),
        (["CONTRADICTION", "NEUTRAL", "ENTAILMENT"], [0.6, 0.3, 0.1], 0.1),
        (["not_entailment", "entailment"], [0.2, 0.8], 0.8),
        # The likeliest class is not enough: the statement must be likelier than not.
        (NLI, [0.4, 0.3, 0.3], 0.4),
    ],
)
def test_the_chance_of_failing_is_that_of_entailment(tmp_path, classes, chances, failing):
    module = tiny("bert", classes)
    module.classifier.weight.data.zero_()
    module.classifier.bias.data = module.classifier.bias.new_tensor(list(map(math.log, chances)))
    found = verdict(saved(tmp_path, module))
    assert found.probabilities["fail"] == pytest.approx(failing)
    assert found.value == ("fail" if failing > 0.5 else "pass")


@pytest.mark.parametrize("kind", ["bert", "bart"])
@pytest.mark.parametrize("classes", [["NEGATIVE", "POSITIVE"], ["entailment"]])
def test_a_classifier_of_something_else_is_refused(tmp_path, kind, classes):
    with pytest.raises(jk.JudgeError, match="names no class 'entailment'"):
        load_model(saved(tmp_path, tiny(kind, classes)))


def test_a_folder_without_weights_is_a_clear_error(tmp_path):
    tiny("bert", NLI).config.save_pretrained(tmp_path)
    with pytest.raises(jk.JudgeError, match="cannot be loaded"):
        load_model(str(tmp_path))


def test_a_model_whose_weights_lack_the_classifier_is_refused(tmp_path):
    with pytest.raises(jk.JudgeError, match="would be random"):
        load_model(saved(tmp_path, tiny("bert", NLI).bert))


def test_the_config_limits_the_length_where_the_tokenizer_does_not(tmp_path):
    assert "reads 32" in verdict(saved(tmp_path, tiny("bert", NLI)), "good " * 40).error


def test_a_statements_odds_do_not_depend_on_the_others_in_its_batch(tmp_path):
    folder = saved(tmp_path, tiny("bert", NLI, initializer_range=1.0))
    statements = ["bad " * n + "good" for n in (9, 0, 4, 12, 1, 7, 2, 11, 3, 5)]
    together = [reading.log_odds for reading in load_model(folder).read("good", statements)]
    load_model.cache_clear()
    alone = [load_model(folder).read("good", [each])[0].log_odds for each in statements]
    assert together == pytest.approx(alone, abs=1e-4)
    assert len(set(together)) == len(statements)


@pytest.mark.parametrize("buckets", [16, -1])
@pytest.mark.parametrize("shared", [True, False])
def test_skipping_unused_distances_changes_no_result(buckets, shared):
    import torch

    settings = {
        "relative_attention": True,
        "pos_att_type": ["p2c", "c2p"],
        "position_buckets": buckets,
        "share_att_key": shared,
        "max_position_embeddings": 64,
        "initializer_range": 1.0,
    }
    whole, narrowed = (tiny("deberta-v2", NLI, **settings) for _ in range(2))
    skip_unused_distances(narrowed)
    for length in (1, 64, 2, 8, 9, 15, 16, 17, 40, 3):
        ids = torch.randint(1, len(WORDS), (2, length))
        torch.testing.assert_close(narrowed(ids).logits, whole(ids).logits, atol=1e-4, rtol=1e-4)
    assert narrowed.deberta.encoder.layer[0].attention.self.pos_ebd_size == 3
