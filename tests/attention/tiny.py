"""Tiny random models of many shapes, and the slow, plain way to get the analysis's numbers."""

from functools import cache

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from lm_eval_idiomalign.attention.model import Subject
from lm_eval_idiomalign.data.demo import read_config
from lm_eval_idiomalign.generation.prompts import build_prompt

PAIRS = read_config("pairs")

# Like Qwen3's, it closes an empty think block only when told not to think.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    "{% endif %}"
)
_GROUPED = {"num_key_value_heads": 2, "intermediate_size": 32}
_MIXED = {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"], "head_dim": 8}
SHAPES = {
    "llama": ("llama", _GROUPED),
    "qwen3": ("qwen3", {**_GROUPED, "head_dim": 16}),
    "gpt2": ("gpt2", {}),
    "short window": ("gemma3_text", {**_GROUPED, **_MIXED, "sliding_window": 20}),
    "window past the shared start": ("mistral", {**_GROUPED, "sliding_window": 48}),
    "capped scores": ("gemma2", {**_GROUPED, **_MIXED, "sliding_window": 48}),
    "sinks and experts": (
        "gpt_oss",
        {**_GROUPED, **_MIXED, "sliding_window": 48, "num_local_experts": 2, "num_experts_per_tok": 1},
    ),
    "hybrid": ("lfm2", {**_GROUPED, "layer_types": ["conv", "full_attention", "full_attention"]}),
    "own positions": ("roberta", {"is_decoder": True, "pad_token_id": 2, "intermediate_size": 32}),
    "alibi": ("bloom", {}),
    "boolean mask": ("mpt", {}),
}


@cache
def tokenizer():
    """Byte-level, with so few merges that most Chinese characters take several tokens."""
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer, inner.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<|im_end|>", "<|im_start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    inner.train_from_iterator([build_prompt(pair, "gloss").text for pair in PAIRS[:200]], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|im_end|>", chat_template=TEMPLATE)


def network(kind, **options):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "vocab_size": len(tokenizer()),
    }
    ids = {"eos_token_id": 0, "pad_token_id": 0, "bos_token_id": 1}
    # Large weights, because the usual small ones give even attention, which would hide a wrong column.
    config = AutoConfig.for_model(kind, initializer_range=0.25, **{**sizes, **ids, **options})
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager")


def subject(shape="qwen3", chat=True):
    kind, options = SHAPES[shape]
    return Subject(network(kind, **options), tokenizer(), shape, chat=chat)


@torch.inference_mode()
def plain_weights(model, ids):
    """The logits, and all heads' weights by head, query and key, from one pass with no cache."""
    output = model.network(torch.tensor([ids]), output_attentions=True, use_cache=False)
    return output.logits[0], np.concatenate(
        [layer[0].numpy() for layer in output.attentions if layer is not None]
    )
