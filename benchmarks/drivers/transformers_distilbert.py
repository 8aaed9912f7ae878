"""Fine-tuning DistilBERT on Transformers, with fused AdamW and clipping as its Trainer has them."""

import harness
import numpy as np
import torch
import transformers


def Main() -> None:
  model = transformers.AutoModelForSequenceClassification.from_pretrained(harness.DISTILBERT)
  adam = torch.optim.AdamW(model.train().parameters(), 5e-5, fused=True)

  def Step(*batch: np.ndarray) -> None:
    ids, labels = map(torch.from_numpy, batch)
    model(input_ids=ids, attention_mask=ids > 0, labels=labels).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    adam.step()
    adam.zero_grad()

  harness.Train('DistilBERT', Step)


if __name__ == '__main__':
  Main()
