"""Hugging Face's BERT, DistilBERT and RoBERTa, and the folders of Sentence Transformers."""

import re
from collections.abc import Collection

import attrs

from zoo.core import errors, hyperparams
from zoo.core.data import lines
from zoo.core.importing import readers
from zoo.core.importing.engine import Layout
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Source
from zoo.tasks.bert import tensor_names, tokenizer
from zoo.tasks.bert.classification import Classifier, Regressor
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.formats import base
from zoo.tasks.bert.masked_lm import MaskedLm
from zoo.tasks.bert.question_answering import QuestionAnswering
from zoo.tasks.bert.recipes import Shape
from zoo.tasks.bert.tagging import Tagger
from zoo.tasks.bert.task import BertTask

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
DISTILBERT_SIZE_KEYS = base.SIZE_KEYS | {
  'num_layers': 'n_layers',
  'model_dim': 'dim',
  'hidden_dim': 'hidden_dim',
  'num_heads': 'n_heads',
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


class HuggingFace(base.Format):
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
    config = base.ReadConfig(self.source, 'config.json')
    if self.names is tensor_names.DISTILBERT:
      shape = base.ShapeFrom(config, DISTILBERT_SIZE_KEYS, 'activation')
      return attrs.evolve(shape, num_segments=0, pooler_activation='RELU')
    offset = 0
    if self.names is tensor_names.ROBERTA:  # Its positions start after the id of padding.
      offset = 1 + (config.Size('pad_token_id', least=0) if 'pad_token_id' in config else 1)
    shape = base.ShapeFrom(config, base.SIZE_KEYS, 'hidden_act')
    return attrs.evolve(shape, position_offset=offset, max_positions=shape.max_positions - offset)

  def TokenizerParams(self) -> hyperparams.Params:
    config = self.source.Json('tokenizer_config.json')
    is_roberta = self.names is tensor_names.ROBERTA
    p: hyperparams.Params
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
        lowercase=config.get('do_lower_case', base.IsUncased(path)),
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

  def ConfigureHead(self, p: hyperparams.Params) -> None:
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

  def _ConfigurePooling(self, p: hyperparams.Params, modules: list[str]) -> None:
    """Follows the files of Sentence Transformers."""
    config = self.source.Json('1_Pooling/config.json')
    start = 'pooling_mode_'
    modes = [key.removeprefix(start) for key, on in config.items() if key.startswith(start) and on]
    has_other_modules = set(modules) - {'Transformer', 'Pooling', 'Normalize'}
    if has_other_modules or len(modes) != 1 or modes[0] not in POOLINGS:
      raise errors.NotSupportedError(
        f'{self.source.name} has the modules {modules} and pools by {modes}. Implemented are one '
        f'of {", ".join(POOLINGS)}, then Normalize.'
      )
    p.Set(pooling=POOLINGS[modes[0]], normalize='Normalize' in modules)
    if limit := self.source.Json('sentence_bert_config.json').get('max_seq_length'):
      p.codec.max_length = min(p.codec.max_length, limit)

  def AllRules(self, task: BertTask) -> Layout:
    reader, names = readers.Safetensors(self.source), self.names
    if not any(name.startswith(names.prefix) for name in reader.shapes):
      names = attrs.evolve(names, prefix='')
    rules = [_AsInFile(rule, reader.shapes) for rule in tensor_names.Rules(task, names)]
    return Layout(reader, rules, tensor_names.IGNORED)

  def _Labels(self) -> list[str]:
    named = self.config.get('id2label') or {}
    count = len(named) or self.config.get('num_labels', 2)
    return [str(named.get(str(i), f'LABEL_{i}')) for i in range(count)]


def _AsInFile(rule: Rule, present: Collection[str]) -> Rule:
  [name] = rule.sources
  spellings = [name, *(re.sub(usual, other, name) for usual, other in _OTHER_NAMES)]
  return attrs.evolve(rule, sources=next((x for x in spellings if x in present), name))
