"""The reference work on PyTorch's own Transformer, eagerly."""

import harness
import numpy as np
import torch


def Main() -> None:
  width, functional = harness.WIDTH, torch.nn.functional
  table = torch.nn.Parameter(torch.randn(harness.VOCAB, width) / width**0.5)
  body = torch.nn.Transformer(
    width,
    harness.HEADS,
    harness.LAYERS,
    harness.LAYERS,
    harness.HIDDEN,
    harness.DROPOUT,
    batch_first=True,
    norm_first=True,
  )
  adam = torch.optim.Adam([table, *body.parameters()], harness.RATE, fused=True)
  angles = torch.outer(torch.arange(512.0), torch.logspace(0, -4, width // 2))
  positions = torch.cat([angles.sin(), angles.cos()], dim=1)

  def Embed(ids: torch.Tensor) -> torch.Tensor:
    vectors = functional.embedding(ids, table) * width**0.5 + positions[: ids.shape[1]]
    return functional.dropout(vectors, harness.DROPOUT)

  def Step(*batch: np.ndarray) -> None:
    source, target, labels = map(torch.from_numpy, batch)
    causal = body.generate_square_subsequent_mask(target.shape[1])
    masks = {'src_key_padding_mask': source == 0, 'memory_key_padding_mask': source == 0}
    hidden = body(Embed(source), Embed(target), tgt_mask=causal, tgt_is_causal=True, **masks)
    loss = functional.cross_entropy(
      hidden.reshape(-1, width) @ table.T,
      labels.reshape(-1),
      ignore_index=0,
      label_smoothing=harness.SMOOTHING,
    )
    loss.backward()
    adam.step()
    adam.zero_grad()

  harness.Train('training', Step)


if __name__ == '__main__':
  Main()
