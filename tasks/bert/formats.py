"""The three kinds of folder that BERT models come in: Hugging Face's, Google's and a logdir."""

import abc
import functools
import re
from collections.abc import Collection
from typing import Any

import attrs

from zoo.core import base_layer, errors, hyperparams
from zoo.core.checkpoints import bundle, restore
from zoo.core.data import lines
from zoo.core.graph import weights
from zoo.core.importing import readers
from zoo.core.importing.engine import Layout
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Source
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.tasks.bert import tensor_names, tokenizer
from zoo.tasks.bert.classification import Classifier, Regressor
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.masked_lm import MaskedLm
from zoo.tasks.bert.question_answering import QuestionAnswering
from zoo.tasks.bert.recipes import Shape
from zoo.tasks.bert.tagging import Tagger
from zoo.tasks.bert.task import HEAD_VARIABLES, BertTask

NAMES_BY_MODEL_TYPE = {
  'bert': tensor_names.BERT,
  'distilbert': tensor_names.DISTILBERT,
  'roberta': tensor_names.ROBERTA,
  'xlm-roberta': tensor_names.ROBERTA,
}
_TASKS: dict[str, type[BertTask]] = {
  'MaskedLM': MaskedLm,
  'PreTraining': MaskedLm,
  'SequenceClassification': Classifier,
  'TokenClassification': Tagger,
  'QuestionAnswering': QuestionAnswering,
}
ACTIVATIONS = {
  'gelu': 'GELU',
  'gelu_new': 'GELU_APPROXIMATE',
  'gelu_pytorch_tanh': 'GELU_APPROXIMATE',
  'relu': 'RELU',
  'silu': 'SWISH',
  'swish': 'SWISH',
}
SIZE_KEYS = {
  'vocab_size': 'vocab_size',
  'num_layers': 'num_hidden_layers',
  'model_dim': 'hidden_size',
  'hidden_dim': 'intermediate_size',
  'num_heads': 'num_attention_heads',
  'max_positions': 'max_position_embeddings',
}
DISTILBERT_SIZE_KEYS = SIZE_KEYS | {
  'num_layers': 'n_layers',
  'model_dim': 'dim',
  'hidden_dim': 'hidden_dim',
  'num_heads': 'n_heads',
}
# The only value of each option that is implemented.
_FIXED_OPTIONS = {
  'position_embedding_type': 'absolute',
  'is_decoder': False,
  'add_cross_attention': False,
  'tie_word_embeddings': True,
  'pruned_heads': {},
  'quantization_config': None,
}
_TOKENS = {
  'pad_token': ('pad_token', '<pad>'),
  'bos_token': ('cls_token', '<s>'),
  'eos_token': ('sep_token', '</s>'),
  'unk_token': ('unk_token', '<unk>'),
  'mask_token': ('mask_token', '<mask>'),
}
POOLINGS = {'mean_tokens': 'mean', 'max_tokens': 'max', 'cls_token': 'first'}
# Older files name a norm's tensors as TensorFlow did, and some keep the other name of a tied bias.
_OTHER_NAMES = (
  (r'LayerNorm\.weight$', 'LayerNorm.gamma'),
  (r'LayerNorm\.bias$', 'LayerNorm.beta'),
  (r'^(cls\.predictions|lm_head)\.bias$', r'\1.decoder.bias'),
)
_GOOGLE_CHECKPOINT = 'bert_model.ckpt'


class Format(abc.ABC):
  """What one folder says of its model."""

  def __init__(self, source: Source) -> None:
    self.source = source

  @property
  @abc.abstractmethod
  def task_class(self) -> type[BertTask]:
    """The task that the model's head is for."""

  @abc.abstractmethod
  def ReadShape(self) -> Shape:
    """Raises if the model has an option that is not implemented."""

  @abc.abstractmethod
  def TokenizerParams(self) -> Any:
    """With the path of the model's own file."""

  @abc.abstractmethod
  def AllRules(self, task: Any) -> Layout:
    """A layout with a rule for every variable, be its tensor in the file or not."""

  @property
  def has_pair_head(self) -> bool:
    return False

  @abc.abstractmethod
  def ConfigureHead(self, p: Any) -> None:
    """Writes what goes with the head, such as its labels, into the params of a `task_class`."""


def Recognize(source: Source) -> Format | None:
  if source.path is not None:
    if source.Find('bert_config.json') and not source.Find('model.safetensors'):
      return Google(source)
    if source.Find('control/params.json'):
      run = SavedRun(source)
      return run if issubclass(run.task_class, BertTask) else None
  kind = source.Json('config.json').get('model_type')
  return HuggingFace(source) if isinstance(kind, str) and kind in NAMES_BY_MODEL_TYPE else None


class HuggingFace(Format):
  """`config.json`, `model.safetensors`, and `tokenizer.json` or `vocab.txt`."""

  def __init__(self, source: Source) -> None:
    super().__init__(source)
    self.config = source.Json('config.json')
    self.names = NAMES_BY_MODEL_TYPE[self.config['model_type']]
    self._head = str((self.config.get('architectures') or [''])[0]).partition('For')[2]

  @property
  def task_class(self) -> type[BertTask]:
    task = _TASKS.get(self._head, Embedder)
    return Regressor if task is Classifier and len(self._Labels()) == 1 else task

  @property
  def has_pair_head(self) -> bool:
    return self._head == 'PreTraining'

  def ReadShape(self) -> Shape:
    config, place = self.config, f'The config.json of {self.source.name}'
    if self.names is tensor_names.DISTILBERT:
      shape = _Shape(config, place, DISTILBERT_SIZE_KEYS, 'activation')
      return attrs.evolve(shape, num_segments=0, pooler_activation='RELU')
    shape = _Shape(config, place, SIZE_KEYS, 'hidden_act')
    offset = config.get('pad_token_id', 1) + 1 if self.names is tensor_names.ROBERTA else 0
    return attrs.evolve(shape, position_offset=offset, max_positions=shape.max_positions - offset)

  def TokenizerParams(self) -> Any:
    config = self.source.Json('tokenizer_config.json')
    is_roberta = self.names is tensor_names.ROBERTA
    p: Any
    if path := self.source.Find('tokenizer.json'):
      p = tokenizer.BertTokenizer.Params().Set(path=str(path.absolute()))
    elif not is_roberta and (path := self.source.Find('vocab.txt')):
      if added := self.source.Json('added_tokens.json').keys() - set(lines.Read(path)):
        raise errors.NotSupportedError(
          f'{self.source.name} adds tokens, such as {min(added)!r}, to its vocab.txt. Save its '
          'tokenizer there as a tokenizer.json, with Transformers.'
        )
      p = tokenizer.WordPiece.Params().Set(
        path=str(path.absolute()),
        lowercase=config.get('do_lower_case', _IsUncased(path)),
        strip_accents=config.get('strip_accents'),
        split_chinese=config.get('tokenize_chinese_chars', True),
      )
    else:
      raise errors.NotFoundError(
        f'{self.source.name} has no tokenizer.json. Save its tokenizer there with Transformers.'
      )
    for ours, (theirs, in_roberta) in _TOKENS.items():
      token = config.get(theirs) or (in_roberta if is_roberta else p.Get(ours))
      p.Set(**{ours: token['content'] if isinstance(token, dict) else token})
    return p

  def ConfigureHead(self, p: Any) -> None:
    kind = self.config.get('problem_type')
    if self.task_class is Classifier and kind not in (None, 'single_label_classification'):
      raise errors.NotSupportedError(
        f'{self.source.name} has the problem_type {kind} with several outputs, which is not '
        'implemented. To train a new head on it, set task.pretrained.keep_head:False.'
      )
    if 'labels' in p.codec:
      p.codec.labels.names = self._Labels()
    if self.task_class is Embedder and (modules := self.source.Find('modules.json')):
      self._ConfigurePooling(p, re.findall(r'"type":\s*"[\w.]*?(\w+)"', modules.read_text('utf-8')))

  def _ConfigurePooling(self, p: Any, modules: list[str]) -> None:
    """Follows the files of Sentence Transformers."""
    config = self.source.Json('1_Pooling/config.json')
    start = 'pooling_mode_'
    modes = [key.removeprefix(start) for key, on in config.items() if key.startswith(start) and on]
    if set(modules) - {'Transformer', 'Pooling', 'Normalize'} or modes not in (
      [x] for x in POOLINGS
    ):
      raise errors.NotSupportedError(
        f'{self.source.name} has the modules {modules} and pools by {modes}. Implemented are one '
        f'of {", ".join(POOLINGS)}, then Normalize.'
      )
    p.Set(pooling=POOLINGS[modes[0]], normalize='Normalize' in modules)
    if limit := self.source.Json('sentence_bert_config.json').get('max_seq_length'):
      p.codec.max_length = min(p.codec.max_length, limit)

  def AllRules(self, task: Any) -> Layout:
    reader, names = readers.Safetensors(self.source), self.names
    if not any(name.startswith(names.prefix) for name in reader.shapes):
      names = attrs.evolve(names, prefix='')
    rules = [_AsInFile(rule, reader.shapes) for rule in tensor_names.Rules(task, names)]
    return Layout(reader, rules, tensor_names.IGNORED)

  def _Labels(self) -> list[str]:
    named = self.config.get('id2label') or {}
    count = len(named) or self.config.get('num_labels', 2)
    return [str(named.get(str(i), f'LABEL_{i}')) for i in range(count)]


class Google(Format):
  """The TensorFlow 1 release: `bert_config.json`, `vocab.txt` and `bert_model.ckpt.*`."""

  task_class = MaskedLm
  has_pair_head = True

  def ReadShape(self) -> Shape:
    place = f'The bert_config.json of {self.source.name}'
    shape = _Shape(self.source.Json('bert_config.json'), place, SIZE_KEYS, 'hidden_act')
    # What Google's code calls gelu is the approximation by tanh.
    return (
      attrs.evolve(shape, activation='GELU_APPROXIMATE') if shape.activation == 'GELU' else shape
    )

  def TokenizerParams(self) -> Any:
    path = self.source.Require('vocab.txt')
    return tokenizer.WordPiece.Params().Set(path=str(path.absolute()), lowercase=_IsUncased(path))

  def ConfigureHead(self, p: Any) -> None:
    """The pretraining heads have no settings."""

  def AllRules(self, task: Any) -> Layout:
    reader = bundle.Reader(self.source.Require(f'{_GOOGLE_CHECKPOINT}.index').with_suffix(''))
    return Layout(reader, tensor_names.Rules(task, tensor_names.GOOGLE), tensor_names.IGNORED)


class SavedRun(Format):
  """The logdir of one of these tasks, so that what was pretrained here can be fine-tuned."""

  @functools.cached_property
  def _run(self) -> Run:
    logdir = Logdir(str(self.source.path))
    return Run(Experiment.FromJson(logdir.ReadConfig() or {}, str(logdir.config)), logdir)

  @functools.cached_property
  def _task(self) -> Any:
    return base_layer.Outline(self._run.TaskParams())

  @property
  def task_class(self) -> type[BertTask]:
    return self._run.experiment.task.cls

  def ReadShape(self) -> Shape:
    if self._task.params.lora is not None:
      raise errors.NotSupportedError(
        f'{self.source.name} holds only LoRA adapters. Start from the model that they adapt.'
      )
    return attrs.evolve(
      Shape.Of(self._task.params), vocab_size=self._task.encoder.params.vocab_size
    )

  def TokenizerParams(self) -> Any:
    p = self._run.experiment.task.codec.tokenizer.Copy()
    path = self.source.Require(f'control/assets/tokenizer{p.cls.SUFFIX}')
    return p.Set(path=str(path.absolute()))

  def ConfigureHead(self, p: Any) -> None:
    if 'labels' in p.codec:
      p.codec.labels.names = self._task.label_names
    if issubclass(p.cls, Embedder):
      hyperparams.CopyFieldsSubsetTo(self._task.params, p, ['pooling', 'normalize'])

  def AllRules(self, task: Any) -> Layout:
    reader = self._run.ChooseCheckpoint()
    if reader is None:
      raise errors.NotFoundError(f'{self.source.name} has no checkpoint yet.')
    root = self._task.params.name
    rules = [
      Rule(path, f'{root}/{weights.Name(var).partition("/")[2]}')
      for path, var in task.vars.FlattenItems()
      if not path.startswith('lora.')
    ]
    unused = [
      re.escape(name)
      for name in reader.shapes
      if not restore.IsWeight(name) or re.search(HEAD_VARIABLES, name)
    ]
    return Layout(reader, rules, unused)


def _Shape(config: dict[str, Any], place: str, keys: dict[str, str], activation_key: str) -> Shape:
  problems = [
    f'{key} must be a whole number above 0, not {config.get(key)!r}'
    for key in keys.values()
    if not (isinstance(config.get(key), int) and config[key] > 0)
  ]
  problems += [
    f'{key} is {config[key]!r}, but only {value!r} is implemented'
    for key, value in _FIXED_OPTIONS.items()
    if config.get(key) not in (None, value)
  ]
  activation = str(config.get(activation_key, 'gelu'))
  if activation not in ACTIVATIONS:
    problems.append(f'{activation_key} is {activation!r}, not one of {", ".join(ACTIVATIONS)}')
  if problems:
    raise errors.NotSupportedError('\n  '.join([f'{place} cannot be followed:', *problems]))
  sizes: dict[str, Any] = {ours: config[theirs] for ours, theirs in keys.items()}
  return Shape(
    **sizes,
    num_segments=config.get('type_vocab_size', 2),
    activation=ACTIVATIONS[activation],
    epsilon=config.get('layer_norm_eps', 1e-12),
  )


def _AsInFile(rule: Rule, present: Collection[str]) -> Rule:
  [name] = rule.sources
  spellings = [name, *(re.sub(usual, other, name) for usual, other in _OTHER_NAMES)]
  return attrs.evolve(rule, sources=next((x for x in spellings if x in present), name))


def _IsUncased(vocabulary: Any) -> bool:
  return not any(re.fullmatch('[A-Z][a-z]*', piece) for piece in lines.Read(vocabulary))
