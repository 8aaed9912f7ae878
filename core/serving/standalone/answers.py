"""The line of text for the outputs of a classifier, a regressor or an embedder."""

import numpy as np

from zoo.core.serving.standalone.model import Model


def FormatAnswer(model: Model, outputs: dict[str, np.ndarray]) -> str:
  """Gives a vector, a number, or the chosen labels with a tab and their probability."""
  if 'embeddings' in outputs:
    return ' '.join(f'{each:.6g}' for each in outputs['embeddings'])
  if 'values' in outputs:
    return f'{outputs["values"]:.4f}'
  labels, probabilities = model.settings['labels'], outputs['probabilities']
  if 'threshold' not in model.settings:
    return f'{labels[probabilities.argmax()]}\t{probabilities.max():.4f}'
  is_chosen = probabilities >= model.settings['threshold']
  joint = np.where(is_chosen, probabilities, 1 - probabilities).prod()
  return f'{", ".join(labels[i] for i in np.flatnonzero(is_chosen))}\t{joint:.4f}'
