"""LoRA adapters in PEFT's format: their factors, moved by a family's import rules."""

import collections
import json
import pathlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from zoo.core import base_model, data, errors
from zoo.core.codec_task import CodecTask
from zoo.core.exporting import checking, export, hugging_face
from zoo.core.graph import weights
from zoo.core.importing import adapters, frozen
from zoo.core.importing.adapters import Factors
from zoo.core.importing.engine import HubModel
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import ADAPTER_CONFIG, Json, Source
from zoo.core.nn import freezing
from zoo.core.system import files

_INSTEAD = '--format=huggingface writes the whole model.'


def Writer(
  task: base_model.BaseTask,
  describe: Callable[[base_model.BaseTask], HubModel],
  load: Callable[[pathlib.Path], CodecTask],
) -> export.Writer:
  """What writes a task's adapters as they are now, since an export merges them before it writes.

  Args:
    task: One that trains through `task.lora`, over a model in Hugging Face's format.
    describe: The knowledge of the task's family.
    load: Imports a folder, which is then compared with the task.
  """
  source, model = _Source(task), describe(task)
  p = task.params.lora
  pieces = collections.defaultdict(list)
  for name, factors in [*_Trained(task, model.rules), *_Earlier(source, p.alpha / p.rank)]:
    pieces[name].append(factors)
  tensors, ranks = {}, {}
  for name, parts in pieces.items():
    # The factors of several changes to one matrix lie side by side, so their ranks add up.
    joined = Factors(np.hstack([x.left for x in parts]), np.vstack([x.right for x in parts]))
    is_turned = adapters.IsInputsFirst(model.files['config.json']['model_type'], name)
    b, a = map(np.ascontiguousarray, joined.Transposed() if is_turned else joined)
    module = name.removesuffix('.weight')
    tensors[f'{adapters.PREFIX}{module}.lora_A.weight'] = a
    tensors[f'{adapters.PREFIX}{module}.lora_B.weight'] = b
    ranks[module] = len(a)
  config = _Config(source.base or source, model, ranks, p.rank, p.alpha)

  def Write(
    merged: base_model.BaseTask, path: pathlib.Path, samples: Sequence[data.Record]
  ) -> list[checking.Finding]:
    assert isinstance(merged, CodecTask)
    files.WriteWhole(path / ADAPTER_CONFIG, json.dumps(config, indent=2) + '\n')
    errors.ImportExtra('safetensors.numpy', 'pretrained').save_file(
      tensors, path / adapters.TENSORS, metadata={'format': 'pt'}
    )
    distances = list(hugging_face.Distances(merged, load(path), samples))
    return [
      *map(checking.Finding, model.notes),
      checking.Closeness('The adapter, loaded again over its base, is', distances),
    ]

  return Write


def _Source(task: base_model.BaseTask) -> Source:
  """The model that the task began as. Nothing but the adapters may have moved it since."""
  p, importer = task.params, frozen.ImporterOf(task.params)
  if p.lora is None:
    raise errors.NotSupportedError(f'--format=peft needs a run with task.lora. {_INSTEAD}')
  is_warm = p.train.init_from or p.train.init_from_checkpoint_rules
  if importer is None or is_warm or not importer.source.Find('config.json'):
    raise errors.NotSupportedError(
      "--format=peft needs a base in Hugging Face's format as task.pretrained.source, and no "
      f'train.init_from. {_INSTEAD}'
    )
  whole = weights.ByName(task.TrainableVariables()).keys() - freezing.AddedNames(task)
  if whole:
    raise errors.NotSupportedError(
      f'--format=peft writes only adapters, but {min(whole)} was trained whole (see '
      f'task.lora.also_train). {_INSTEAD}'
    )
  return importer.source


def _Trained(task: base_model.BaseTask, rules: Sequence[Rule]) -> Iterator[tuple[str, Factors]]:
  """The change that each adapter makes to each of the other program's matrices."""
  variables = task.vars
  by_name = {weights.Name(variables.GetItem(rule.target)): rule for rule in rules}
  for name, shape in task.lora.params.shapes.items():
    rule = by_name.get(name)
    if rule is None or not name.endswith('/w/var') or len(shape) > 3:
      raise errors.NotSupportedError(
        f'--format=peft writes adapters of projections only, not that of {name}. {_INSTEAD}'
      )
    count = sum(other.sources == rule.sources for other in rules)
    a, b = (np.asarray(each, np.float32) for each in task.lora.Factors(name))
    yield from zip(rule.sources, _Moved(Factors(a, b), shape, rule, count), strict=True)


def _Moved(ours: Factors, shape: Sequence[int], rule: Rule, num_parts: int) -> Iterator[Factors]:
  """The factors for each source of a rule, found by running it on our row and column numbers."""

  def Backward(numbers: np.ndarray) -> list[np.ndarray]:
    parts = [np.full(shape, -1, np.int32)] * num_parts
    parts[rule.part or 0] = numbers.reshape(shape)
    return rule.Backward(parts)

  rows, columns = map(Backward, np.indices([len(ours.left), ours.right.shape[1]], np.int32))
  # The number -1 picks these zeros, for the other parts of a fused matrix.
  padded = Factors(np.pad(ours.left, [(0, 1), (0, 0)]), np.pad(ours.right, [(0, 0), (0, 1)]))
  for row, column in zip(rows, columns, strict=True):
    keeps_rows = np.all((row == row.max(axis=1, keepdims=True)) | (row < 0))
    first, second = (row, column) if keeps_rows else (column, row)
    left, right = padded if keeps_rows else padded.Transposed()
    yield Factors(left[first.max(axis=1)], right[:, second.max(axis=0)])


def _Earlier(source: Source, scale: float) -> Iterator[tuple[str, Factors]]:
  """If the source is itself an adapter, its changes, to be multiplied by `scale`."""
  if source.base is None:
    return
  adapter = adapters.Read(source)
  if adapter.whole:
    raise errors.NotSupportedError(
      f'--format=peft writes only adapters, but {source.name} replaces {min(adapter.whole)}. '
      f'{_INSTEAD}'
    )
  for name, (left, right) in adapter.factors.items():
    yield name, Factors(left / scale, right)


def _Config(
  base: Source, model: HubModel, ranks: Mapping[str, int], rank: int, alpha: float
) -> dict[str, Json]:
  """The `adapter_config.json`, given the rank of each adapted module."""
  theirs = model.files['config.json']
  tensors = [name for rule in model.rules for name in rule.sources]
  targets = _ShortNames(ranks, {name.rpartition('.')[0] for name in tensors})
  others = {name: size for name, size in targets.items() if size != rank}
  name, _, revision = (base.location, '', '') if base.path else base.name.partition('@')
  (architecture,) = theirs['architectures']
  return {
    'peft_type': 'LORA',
    'task_type': 'CAUSAL_LM' if architecture.endswith(('CausalLM', 'LMHeadModel')) else None,
    'auto_mapping': {'base_model_class': architecture, 'parent_library': 'transformers'},
    'base_model_name_or_path': name,
    'revision': revision or None,
    'r': rank,
    'lora_alpha': alpha,
    'target_modules': sorted(targets),
    'rank_pattern': others,
    'alpha_pattern': {name: alpha * size / rank for name, size in others.items()},
    'fan_in_fan_out': any(adapters.IsInputsFirst(theirs['model_type'], x) for x in tensors),
    'inference_mode': True,
  }


def _ShortNames(ranks: Mapping[str, int], modules: Collection[str]) -> dict[str, int]:
  """Where all modules with one last name, such as `q_proj`, have one rank, that name alone."""
  by_end = collections.defaultdict(set)
  for module in modules:
    by_end[module.rpartition('.')[2]].add(ranks.get(module))
  short = {}
  for module, rank in ranks.items():
    end = module.rpartition('.')[2]
    short[end if by_end[end] == {rank} and not end.isdigit() else module] = rank
  return short
