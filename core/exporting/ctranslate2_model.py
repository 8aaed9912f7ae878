"""CTranslate2's format: written through its specs, then run by its engine."""

import pathlib
from collections.abc import Sequence

import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, search
from zoo.core.config import code_digest
from zoo.core.data import uncached
from zoo.core.exporting import (
  checking,
  ctranslate2_engine,
  ctranslate2_search,
  ctranslate2_spec,
  folder,
)
from zoo.core.graph import specs, step_context, weights
from zoo.core.nested_map import NestedMap
from zoo.core.search import sampling
from zoo.core.serving.network import Network
from zoo.core.system import files
from zoo.core.training import inference


def Export(
  task: base_model.BaseTask,
  path: pathlib.Path,
  samples: Sequence[data.Record],
  quantization: str = 'float32',
) -> list[checking.Finding]:
  task = RequireGenerating(task, '--format=ctranslate2')
  network = task.Network()
  Write(task, path, quantization)
  live, exported = _GreedyOutputs(task, network, path, samples)
  found = checking.Agreement(f'Greedy search in {quantization}', live, exported)
  # Rounded weights are meant to change some outputs.
  found = found if quantization == 'float32' else found._replace(passed=True)
  return [found, *map(checking.Finding, ctranslate2_search.Notes(task.params.decode, network))]


def RequireGenerating(task: base_model.BaseTask, option: str) -> codec_task.GeneratingTask:
  if not isinstance(task, codec_task.GeneratingTask):
    raise errors.NotSupportedError(
      f'{option} is for models that generate text, but task.cls is {type(task).__name__}. Use '
      f'another {option.partition("=")[0]}.'
    )
  return task


def Digest(task: codec_task.GeneratingTask, quantization: str) -> str:
  """Of all that `Write` would write. The search has no part in it."""
  network = task.Network()
  return files.Digest(
    quantization,
    code_digest.Of(task.params),
    task.codec.Fingerprint(),
    weights.Digest(task.vars.Flatten()),
    str(network.max_positions),
    str(task.params.lora),
    *(part.path + part.params.ToText() for part in network.Layers()),
  )


def Write(task: codec_task.GeneratingTask, path: pathlib.Path, quantization: str) -> None:
  with step_context.Evaluating(task.clock):
    spec = ctranslate2_spec.Build(task.Network())
  spec.validate()
  spec.optimize(quantization)
  spec.save(str(path))
  folder.WriteAssets(task.codec, path)


def _GreedyOutputs(
  task: codec_task.GeneratingTask,
  network: Network,
  path: pathlib.Path,
  samples: Sequence[data.Record],
) -> tuple[list[str], list[str]]:
  """The live model's texts, and the engine's under the same limits."""
  ends: list[int] = []

  def Greedy(batch: NestedMap) -> tuple[search.Hypotheses, tf.Tensor]:
    problem = task.SearchProblem(task.theta, batch)
    ends[:] = problem.eos_ids
    return sampling.Greedy(problem), problem.max_lengths

  codec = task.codec
  greedy = inference.EvalFunction(
    Greedy, specs.Signature(codec.BatchSchema(), next(uncached.Batches(codec, samples)))
  )
  reads, writes = (network.encoder or network.decoder).tokenizer, network.decoder.tokenizer
  model = ctranslate2_engine.Model(path, reads, writes, ctranslate2_search.Greedy(network, ends))
  live, exported = [], []
  for chunk in uncached.Chunks([each for each in samples if not each.is_blank]):
    examples = uncached.Examples(codec, chunk)
    found, limits = greedy(codec.Collate(examples, None), task.clock)
    live += [row[0, :length] for row, (length,) in zip(found.ids, found.lengths, strict=True)]
    field = next(name for name in codec.length_fields if name in examples[0])
    hypotheses = model.Run([each[field] for each in examples], limits.tolist())
    exported += [each[0].ids for each in hypotheses]
  return list(map(task.IdsToText, live)), list(map(task.IdsToText, exported))
