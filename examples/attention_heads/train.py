"""Train a GPT-NeoX of two layers to continue repeating sequences, and save checkpoints in run/."""

from pathlib import Path

import torch
from safetensors.torch import save_model

VOCABULARY = 32
LENGTH = 16
PERIODS = range(3, 9)
SAVED_STEPS = (50, 100, 200, 250, 300, 400, 600, 1000, 2000)


def network():
    # Every job of a run imports this file, and only the measurements need this slow import.
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

    config = GPTNeoXConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        rotary_pct=0.5,
        bos_token_id=None,
        eos_token_id=None,
        use_cache=False,
    )
    return GPTNeoXForCausalLM(config)


def sequences(count, generator):
    """Each row repeats a few distinct random tokens, as in 7 2 9 7 2 9 7 …

    The period varies from row to row, so the model cannot copy from a fixed distance.
    """
    shuffled = torch.rand(count, VOCABULARY, generator=generator).argsort()
    periods = torch.randint(PERIODS.start, PERIODS.stop, (count, 1), generator=generator)
    return shuffled.gather(1, torch.arange(LENGTH) % periods)


def main(saved_steps=SAVED_STEPS):
    folder = Path(__file__).parent / "run"
    folder.mkdir(exist_ok=True)
    generator = torch.manual_seed(0)
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(1, max(saved_steps) + 1):
        tokens = sequences(32, generator)
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        if step in saved_steps:
            # Unlike `save_file`, this also takes tied weights, as in GPT-2.
            save_model(model, folder / f"step_{step}.safetensors", metadata={"step": str(step)})


if __name__ == "__main__":
    main()
