"""Hugging Face's format: a family's import rules, run backwards."""

import json
import pathlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, base_model, codec_task, data, errors, hyperparams
from zoo.core.codec_task import CodecTask
from zoo.core.config import tree
from zoo.core.data import uncached
from zoo.core.exporting import checking
from zoo.core.graph import specs
from zoo.core.importing import rules
from zoo.core.importing.engine import HubModel
from zoo.core.importing.source import Json
from zoo.core.nested_map import NestedMap
from zoo.core.system import files
from zoo.core.training import inference

if TYPE_CHECKING:
  import tokenizers

_Value = hyperparams.Params | Json

# Params that change how a model trains, or its rounding, but not what it computes.
_INCIDENTAL = re.compile(
  r'.*(dropout|_init|dtype|low_precision).*|name|random_seed|is_inference|init_as_matrix|recompute|'
  r'label_smoothing|skip_lp_regularization|balance_loss_weight|query_block_size'
)


def RequireLike(
  ours: hyperparams.Params, model: hyperparams.Params, parts: Sequence[str], name: str
) -> None:
  """Raises one error with every param in which two tasks compute differently.

  Args:
    ours: The params of the task to export.
    model: Those of the nearest task that Transformers has.
    parts: The params of the two that hold their networks.
    name: What to call that design.
  """
  found = [x for key in parts for x in _Differences(f'task.{key}', ours.Get(key), model.Get(key))]
  if found:
    raise errors.NotSupportedError(
      '\n  '.join([f"Transformers' {name} cannot express this model:", *found])
      + '\nA SavedModel can: leave out --format.'
    )


def TokenizerFiles(
  tokenizer: data.Tokenizer, backend: 'tokenizers.Tokenizer', **settings: Json
) -> dict[str, bytes | Json]:
  """A `tokenizers.Tokenizer`, under the class with which Transformers takes it as it is."""
  special = {
    f'{role}_token': tokenizer.pieces[i]
    for role, i in tokenizer.special._asdict().items()
    if i >= 0
  }
  config: dict[str, Json] = {
    'tokenizer_class': 'PreTrainedTokenizerFast',
    'clean_up_tokenization_spaces': False,
  }
  # In Transformers, this setting would split a chat template's own tokens too.
  if getattr(tokenizer.params, 'split_special_tokens', None) and 'chat_template' not in settings:
    config['split_special_tokens'] = True
  return {
    'tokenizer.json': backend.to_str().encode(),
    'tokenizer_config.json': {**config, **special, **settings},
  }


def Export(
  task: base_model.BaseTask,
  path: pathlib.Path,
  samples: Sequence[data.Record],
  describe: Callable[[base_model.BaseTask], HubModel],
  load: Callable[[pathlib.Path], CodecTask],
) -> list[checking.Finding]:
  """`describe` is the knowledge of the task's family, and `load` imports a folder."""
  model, variables = describe(task), task.vars
  assert isinstance(task, CodecTask)
  for name, content in model.files.items():
    is_json = not isinstance(content, bytes)
    files.WriteWhole(path / name, json.dumps(content, indent=2) + '\n' if is_json else content)
  tensors = rules.Backwards(model.rules, lambda key: np.asarray(variables.GetItem(key), np.float32))
  errors.ImportExtra('safetensors.numpy', 'pretrained').save_file(
    {**tensors, **model.constants}, path / 'model.safetensors', metadata={'format': 'pt'}
  )
  del tensors
  twin = load(path)
  return [
    *map(checking.Finding, model.notes),
    _InputAgreement(task.codec, twin.codec, samples),
    checking.Closeness('The model, loaded again, is', list(Distances(task, twin, samples))),
  ]


def _InputAgreement(
  ours: data.Codec, theirs: data.Codec, samples: Sequence[data.Record]
) -> checking.Finding:
  """Compares the ids of two codecs' tokenizers or, if they have none, their batches."""
  if not ours.TokenFields():
    pairs = zip(uncached.Batches(ours, samples), uncached.Batches(theirs, samples), strict=True)
    distances = [x for a, b in pairs for x in map(checking.Distance, a.Flatten(), b.Flatten())]
    return checking.Closeness('The preprocessing, loaded again, is', distances)
  texts = _Texts(samples) or _Texts(ours.SampleRecords())  # An input may be audio.
  ids = (next(iter(each.TokenFields().values())).Encode(texts) for each in (ours, theirs))
  return checking.Agreement('The tokenizer, loaded again', *ids)


def _Texts(records: Sequence[data.Record]) -> list[str]:
  return [field for record in records for field in record.fields if isinstance(field, str)]


def Distances(task: CodecTask, twin: CodecTask, samples: Sequence[data.Record]) -> Iterator[float]:
  """Between what the two compute for the same ids: for a search, its first logits."""

  def Outputs(each: CodecTask, batch: NestedMap) -> list[tf.Tensor]:
    if not isinstance(each, codec_task.GeneratingTask):
      return each.ComputePredictions(each.theta, batch).Flatten()
    problem = each.SearchProblem(each.theta, batch)
    return [problem.step(problem.first_ids, 0, problem.state, problem.shared)[0]]

  batches = list(uncached.Batches(task.codec, samples))
  both = inference.EvalFunction(
    lambda batch: (Outputs(task, batch), Outputs(twin, batch)),
    specs.Signature(task.codec.BatchSchema(), batches[0]),
  )
  for batch in batches:
    yield from map(checking.Distance, *both(batch, task.clock))


def _Differences(path: str, ours: _Value, model: _Value) -> Iterator[str]:
  if _IsLayer(ours) and _IsLayer(model) and ours.cls is model.cls:
    for name, value in ours.IterParams():
      if not _INCIDENTAL.fullmatch(name):
        yield from _Differences(f'{path}.{name}', value, model.Get(name))
  elif isinstance(ours, list) and isinstance(model, list) and _AreLayers(ours, model):
    for i, pair in enumerate(zip(ours, model, strict=True)):
      yield from _Differences(f'{path}[{i}]', *pair)
  elif not tree.Equal(ours, model):
    yield f'{path} is {_Shown(ours)}, but must be {_Shown(model)}.'


def _AreLayers(ours: Sequence[_Value], model: Sequence[_Value]) -> bool:
  return len(ours) == len(model) and all(map(_IsLayer, ours))


def _Shown(value: _Value) -> str:
  return value.cls.__name__ if _IsLayer(value) else repr(value)


def _IsLayer(value: _Value) -> TypeGuard[hyperparams.Params]:
  return base_layer.IsLayerParams(value)
