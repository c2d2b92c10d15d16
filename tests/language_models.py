"""Tiny Hugging Face models and a few texts for them. Only tests/with_torch imports this."""

import numpy as np
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

WORDS = ["[UNK]", "[MASK]", "[PAD]", *"abcdefghij"]
PAD = WORDS.index("[PAD]")
RNG = np.random.default_rng(0)
TEXTS = [" ".join(RNG.choice(WORDS[3:], RNG.integers(2, 12))) for _ in range(22)]
SIZES = {"vocab_size": len(WORDS), "pad_token_id": PAD, "initializer_range": 0.4}
LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def tokenizer(**options):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "[PAD]", "mask_token": "[MASK]", "unk_token": "[UNK]"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=words, **special, **options)


ROWS = [dict(tokenizer()(text)) for text in TEXTS]
TOKENS = [torch.tensor([row["input_ids"]]) for row in ROWS]
N_PREDICTIONS = sum(tokens.shape[1] - 1 for tokens in TOKENS)


def gpt2(kind=hf.GPT2LMHeadModel, **options):
    special = {"bos_token_id": 0, "eos_token_id": 0}
    return kind(hf.GPT2Config(**SIZES, **LAYERS, **special, n_positions=16, **options)).eval()


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES, **LAYERS, intermediate_size=8)).eval()


def bert(kind, **options):
    return kind(hf.BertConfig(**SIZES, **LAYERS, intermediate_size=8, **options)).eval()


def causal_loader(**options):
    collator = hf.DataCollatorForLanguageModeling(tokenizer(**options), mlm=False)
    return DataLoader(ROWS, 4, shuffle=True, collate_fn=collator)


def padded(**options):
    return tokenizer()(TEXTS, return_tensors="pt", **{"padding": True} | options)


def translator():
    config = hf.T5Config(
        vocab_size=13, d_model=8, d_kv=4, d_ff=8, num_layers=1, decoder_start_token_id=0
    )
    return hf.T5ForConditionalGeneration(config).eval()


class Smoothed(nn.Module):
    """Its logits start at 0, where every cross-entropy is the same."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.zeros(13, 13), freeze=False)

    def loss(self, logits, labels):
        return functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:], label_smoothing=0.5)

    def forward(self, input_ids, attention_mask, labels=None):
        logits = self.table(input_ids)
        return {"logits": logits, "loss": None if labels is None else self.loss(logits, labels)}


def of_classes(outputs, labels):
    losses = functional.cross_entropy(outputs.logits[:, :-1].mT, labels[:, 1:], reduction="none")
    return losses.sum(1) * 22 / N_PREDICTIONS
