"""Tiny random models of each architecture, behind both back ends."""

from functools import cache

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from lm_eval_idiomalign.harness.fast_hf import PrefixSharingLM

SPECIAL = ["<pad>", "<s>", "</s>"]
VOCABULARY = len(SPECIAL) + 256
WINDOW = {"sliding_window": 12}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXTRAS = {
    "cohere": {"logit_scale": 0.5},
    "gemma2": MIXED | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 5.0},
    "gemma3_text": MIXED | {"final_logit_softcapping": 5.0},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "granite": {"logits_scaling": 2.0, "attention_multiplier": 0.1, "residual_multiplier": 0.7},
    "ministral": MIXED,
    "mistral": WINDOW,
    "mixtral": WINDOW | {"num_local_experts": 4},
    "olmo3": MIXED,
    "phi3": WINDOW,
    "qwen2": MIXED | {"use_sliding_window": True},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "smollm3": {"no_rope_layer_interval": 2},
}
OPENING = "Give the idiom with the same meaning.\n"
PROMPTS = [
    OPENING + "Chinese: 一丘之貉\nEnglish:",
    OPENING + "Chinese: 一丘之貉\nMeaning: people of the same bad sort\nEnglish:",
    OPENING + "Chinese: 一丈差九尺\nEnglish: ",
    OPENING + "French: acte manqué",
    OPENING + "French: acte manqué",
    OPENING,
    "<s>Already opened",
    "x",
]


@cache
def tokenizer():
    tokens = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        chat_template="<s>{% for m in messages %}[{{ m.role }}] {{ m.content }}</s>{% endfor %}[assistant] ",
    )


def tiny_config(model_type, **changes):
    if model_type == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        text = tiny_config("gemma3_text", **changes).to_dict()
        return transformers.Gemma3Config(text_config=text, vision_config=vision, initializer_range=0.3)
    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 2048,
        # Large enough that a wrong mask or position changes the answer.
        "initializer_range": 0.3,
        "tie_word_embeddings": False,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    if model_type not in ("gpt2", "gpt_neox", "bloom"):
        sizes |= {"num_key_value_heads": 2, "head_dim": 8}
    return transformers.AutoConfig.for_model(model_type, **sizes | EXTRAS.get(model_type, {}) | changes)


def tiny_model(model_type="llama", **changes):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(tiny_config(model_type, **changes))


def ours(model, **arguments):
    return PrefixSharingLM(model, tokenizer=tokenizer(), **{"batch_size": 4} | arguments)


def stock(model, **arguments):
    return HFLM(model, tokenizer=tokenizer(), **arguments)


def scoring(prompts=PROMPTS, endings=("A", "B", " birds of a feather", " birds fly")):
    return [Instance("loglikelihood", {}, (prompt, ending), 0) for prompt in prompts for ending in endings]


def writing(prompts=PROMPTS, **settings):
    return [
        Instance("generate_until", {}, (p, {"until": [], "max_gen_toks": 10} | settings), 0) for p in prompts
    ]


def assert_close(found, expected, tolerance=1e-3):
    assert [greedy for _, greedy in found] == [greedy for _, greedy in expected]
    assert max(abs(a - b) for (a, _), (b, _) in zip(found, expected, strict=True)) < tolerance
