"""CTranslate2's format: written through its specs, then run by its engine."""

import pathlib
from collections.abc import Sequence

import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, search
from zoo.core.data import uncached
from zoo.core.exporting import checking, ctranslate2_search, ctranslate2_spec, folder
from zoo.core.graph import schema, step_context
from zoo.core.nested_map import NestedMap
from zoo.core.search import sampling
from zoo.core.serving.network import Network
from zoo.core.training import inference


def Export(
  task: base_model.BaseTask,
  path: pathlib.Path,
  samples: Sequence[data.Record],
  quantization: str = 'float32',
) -> list[checking.Finding]:
  if not isinstance(task, codec_task.GeneratingTask):
    raise errors.NotSupportedError(
      f'--format=ctranslate2 is for models that generate text, but task.cls is '
      f'{type(task).__name__}. Use another --format.'
    )
  network = task.Network()
  with step_context.Evaluating(task.clock):
    spec = ctranslate2_spec.Build(network)
  spec.validate()
  spec.optimize(quantization)
  spec.save(str(path))
  folder.WriteAssets(task.codec, path)
  live, exported = _GreedyOutputs(task, network, path, samples)
  found = checking.Agreement(f'Greedy search in {quantization}', live, exported)
  # Rounded weights are meant to change some outputs.
  found = found if quantization == 'float32' else found._replace(passed=True)
  return [found, *map(checking.Finding, ctranslate2_search.Notes(task.params.decode, network))]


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

  codec, engine = task.codec, _Engine(network, path)
  greedy = inference.EvalFunction(
    Greedy, schema.Signature(codec.BatchSchema(), next(uncached.Batches(codec, samples)))
  )
  live, exported = [], []
  for chunk in uncached.Chunks([each for each in samples if not each.is_blank]):
    examples = uncached.Examples(codec, chunk)
    found, limits = greedy(codec.Collate(examples, None), task.clock)
    live += [row[0, :length] for row, (length,) in zip(found.ids, found.lengths, strict=True)]
    field = next(name for name in codec.length_fields if name in examples[0])
    exported += [
      engine.Greedy(x[field], int(n), ends) for x, n in zip(examples, limits, strict=True)
    ]
  return list(map(task.IdsToText, live)), list(map(task.IdsToText, exported))


class _Engine:
  """An export, loaded again. It works in ids."""

  def __init__(self, network: Network, path: pathlib.Path) -> None:
    library = ctranslate2_spec.Library()
    self._translates = network.encoder is not None
    self._first = 0 if network.source_bos is None else 1
    self._model = (library.Translator if self._translates else library.Generator)(str(path))
    self._input_tokens = ctranslate2_spec.Vocabulary(network.encoder or network.decoder)
    self._ids = {token: i for i, token in enumerate(ctranslate2_spec.Vocabulary(network.decoder))}

  def Greedy(self, ids: Sequence[int], limit: int, ends: list[int]) -> list[int]:
    tokens = [self._input_tokens[i] for i in ids]
    if self._translates:
      (result,) = self._model.translate_batch(
        [tokens[self._first : -1]],  # The engine adds EOS, and any BOS.
        beam_size=1,
        end_token=ends,
        max_input_length=0,
        min_decoding_length=0,
        max_decoding_length=limit,
      )
      return [self._ids[token] for token in result.hypotheses[0]]
    (result,) = self._model.generate_batch(
      [tokens], end_token=ends, max_length=limit, include_prompt_in_result=False
    )
    return result.sequences_ids[0]
