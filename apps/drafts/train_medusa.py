"""Trains the heads of medusa.py on the labels that `whisper-spec distill --kind labels` has made."""

import click
import torch
from torch import Tensor
from transformers import WhisperForConditionalGeneration

import whisper_spec
from apps.drafts.medusa import Heads

_PAST_THE_END = -1
_BATCH_SIZE = 128
_LEARNING_RATE = 3e-3
_DROPOUT = 0.1  # half an hour of speech is only some 7,000 tokens


def _examples(folder: str, n_heads: int) -> tuple[Tensor, Tensor]:
    """Each state, (examples, width), and the tokens after the one that it chose, (examples, heads)."""
    states, following = [], []
    for window in whisper_spec.read_labels(folder):
        tokens = torch.nn.functional.pad(torch.tensor(window.tokens), (0, n_heads), value=_PAST_THE_END)
        states.append(torch.tensor(window.hidden_states)[:-1])
        following.append(tokens[1:].unfold(0, n_heads, 1)[:-1])
    return torch.cat(states), torch.cat(following)


@click.command()
@click.argument("labels")
@click.argument("output")
@click.option("--model", default="openai/whisper-small", show_default=True, help="The one that made the labels.")
@click.option("--heads", "n_heads", default=3, show_default=True)
@click.option("--epochs", default=8, show_default=True)
def train(labels: str, output: str, model: str, n_heads: int, epochs: int) -> None:
    torch.manual_seed(0)
    states, following = _examples(labels, n_heads)
    vocabulary = following[following != _PAST_THE_END].unique()
    wanted = torch.searchsorted(vocabulary, following).where(following != _PAST_THE_END, _PAST_THE_END)
    target = WhisperForConditionalGeneration.from_pretrained(model, dtype=torch.float32)
    heads = Heads(vocabulary, target.proj_out.weight.detach()[vocabulary], n_heads)

    optimizer = torch.optim.AdamW(heads.parameters())
    for epoch in range(epochs):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - epoch / epochs)
        for batch in torch.randperm(len(states)).split(_BATCH_SIZE):
            logits = heads(torch.nn.functional.dropout(states[batch], _DROPOUT))
            loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), wanted[batch], ignore_index=_PAST_THE_END)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        click.echo(f"Epoch {epoch + 1}: the last loss was {loss.item():.2f}")
    torch.save(heads.state_dict(), output)


if __name__ == "__main__":
    train()
