"""Random models laid out as Transformers saves them, and their forward pass in NumPy."""

import json
import math

import numpy as np
import safetensors.numpy
import tokenizers

WORDS = ['all', 'work', 'and', 'no', 'play', 'makes', 'jack', 'a', 'dull', 'boy', '##s', '.', '?']
VOCAB = ['[PAD]', '[UNK]', '[CLS]', '[SEP]', '[MASK]', *WORDS]
DIM, HIDDEN, HEADS, POSITIONS = 8, 12, 2, 16

# Query, key, value, output and norm; then the feed-forward layer's two projections and norm.
_BERT_LAYER = [
  *(f'attention.self.{part}' for part in ('query', 'key', 'value')),
  'attention.output.dense',
  'attention.output.LayerNorm',
  'intermediate.dense',
  'output.dense',
  'output.LayerNorm',
]
_DISTILBERT_LAYER = [
  *(f'attention.{part}_lin' for part in ('q', 'k', 'v', 'out')),
  'sa_layer_norm',
  'ffn.lin1',
  'ffn.lin2',
  'output_layer_norm',
]
_MPNET_LAYER = [
  *(f'attention.attn.{part}' for part in 'qkvo'),
  'attention.LayerNorm',
  *_BERT_LAYER[5:],
]
# MPNet's bucket for each distance to an earlier token. Those of later tokens are 16 higher.
_BUCKETS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 8, 8, 9, 9, 9, 9])
_MASKED_LM = {
  'bert': (
    'cls.predictions.transform.dense',
    'cls.predictions.transform.LayerNorm',
    'cls.predictions',
  ),
  'roberta': ('lm_head.dense', 'lm_head.layer_norm', 'lm_head'),
  'mpnet': ('lm_head.dense', 'lm_head.layer_norm', 'lm_head'),
  'distilbert': ('vocab_transform', 'vocab_layer_norm', 'vocab_projector'),
}
_CLASSIFIER = {
  'bert': ('bert.pooler.dense', 'classifier'),
  'roberta': ('classifier.dense', 'classifier.out_proj'),
  'mpnet': ('classifier.dense', 'classifier.out_proj'),
  'distilbert': ('pre_classifier', 'classifier'),
}


def Gelu(x):
  return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def GeluByTanh(x):
  return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


class Network:
  """Runs one unpadded row. A tensor that it needs and does not have is drawn at random."""

  def __init__(self, kind, tensors, layers=1, heads=HEADS, activation=Gelu, outputs=3):
    self.kind, self.tensors, self._outputs = kind, tensors, outputs
    self._layers, self._heads, self._activation = layers, heads, activation
    self._rng = np.random.default_rng(0)

  def _Get(self, name, *shape):
    if name not in self.tensors:
      self.tensors[name] = self._rng.normal(0, 0.5, shape).astype(np.float32)
    return self.tensors[name].astype(np.float64)

  def Dense(self, name, x, size=DIM):
    return x @ self._Get(f'{name}.weight', size, x.shape[-1]).T + self._Get(f'{name}.bias', size)

  def _Norm(self, name, x):
    epsilon = 1e-5 if self.kind == 'roberta' else 1e-12
    unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return unit * self._Get(f'{name}.weight', DIM) + self._Get(f'{name}.bias', DIM)

  def _Table(self, name, rows):
    return self._Get(f'{self.kind}.embeddings.{name}_embeddings.weight', rows, DIM)

  def Hidden(self, ids, segments):
    kind, offset = self.kind, 2 if self.kind in ('roberta', 'mpnet') else 0
    x = self._Table('word', len(VOCAB))[ids]
    x += self._Table('position', POSITIONS + offset)[offset : offset + len(ids)]
    if kind in ('bert', 'roberta'):
      x += (
        self._Table('token_type', 2)[segments] if kind == 'bert' else self._Table('token_type', 1)
      )
    x = self._Norm(f'{kind}.embeddings.LayerNorm', x)
    stack, parts = (
      ('transformer', _DISTILBERT_LAYER) if kind == 'distilbert' else ('encoder', _BERT_LAYER)
    )
    biases = np.zeros(self._heads)
    if kind == 'mpnet':
      parts, offsets = _MPNET_LAYER, np.arange(len(ids)) - np.arange(len(ids))[:, None]
      table = self._Get('mpnet.encoder.relative_attention_bias.weight', 32, self._heads)
      biases = table.T[:, _BUCKETS[abs(offsets)] + np.where(offsets > 0, 16, 0)]
    for i in range(self._layers):
      *qkv, out, first_norm, up, down, last_norm = (
        f'{kind}.{stack}.layer.{i}.{part}' for part in parts
      )
      heads = []
      for q, k, v, bias in zip(
        *(np.split(self.Dense(name, x), self._heads, 1) for name in qkv), biases, strict=True
      ):
        scores = np.exp(q @ k.T / math.sqrt(q.shape[1]) + bias)
        heads.append(scores / scores.sum(1, keepdims=True) @ v)
      x = self._Norm(first_norm, x + self.Dense(out, np.hstack(heads)))
      x = self._Norm(last_norm, x + self.Dense(down, self._activation(self.Dense(up, x, HIDDEN))))
    return x

  def Logits(self, head, ids, segments):
    x = self.Hidden(ids, segments)
    if head == 'MaskedLM':
      dense, norm, owner = _MASKED_LM[self.kind]
      x = self._Norm(norm, self._activation(self.Dense(dense, x)))
      return x @ self._Table('word', len(VOCAB)).T + self._Get(f'{owner}.bias', len(VOCAB))
    if head == 'SequenceClassification':
      pooler, output = _CLASSIFIER[self.kind]
      x = self.Dense(pooler, x[0])
      x = np.maximum(x, 0) if self.kind == 'distilbert' else np.tanh(x)
      return self.Dense(output, x, self._outputs)
    if head == 'QuestionAnswering':
      return self.Dense('qa_outputs', x, 2)
    return self.Dense('classifier', x, self._outputs) if head else x


def WriteHuggingFace(path, kind='bert', head='MaskedLM', labels=('O', 'B-X', 'I-X'), **options):
  """Writes a model and returns its tensors. An empty `head` is for the encoder alone."""
  path.mkdir(exist_ok=True)
  tensors = {}
  Network(kind, tensors, outputs=len(labels)).Logits(head, [2, 3], [0, 0])
  saved = {name if head else name.partition('.')[2]: x for name, x in tensors.items()}
  safetensors.numpy.save_file(saved, path / 'model.safetensors')
  config = {
    'model_type': kind,
    'architectures': [f'{kind.title()}For{head}' if head else f'{kind.title()}Model'],
    'vocab_size': len(VOCAB),
    'max_position_embeddings': POSITIONS,
    'id2label': dict(enumerate(labels)),
  }
  if kind == 'distilbert':
    config |= {'n_layers': 1, 'dim': DIM, 'hidden_dim': HIDDEN, 'n_heads': HEADS}
  else:
    config |= {
      'num_hidden_layers': 1,
      'hidden_size': DIM,
      'intermediate_size': HIDDEN,
      'num_attention_heads': HEADS,
    }
  if kind == 'roberta':
    config |= {'type_vocab_size': 1, 'layer_norm_eps': 1e-5}
  if kind in ('roberta', 'mpnet'):
    config['max_position_embeddings'] += 2
    _RobertaTokenizer('[UNK]' if kind == 'mpnet' else '<unk>').save(str(path / 'tokenizer.json'))
  else:
    (path / 'vocab.txt').write_text('\n'.join(VOCAB))
  (path / 'config.json').write_text(json.dumps(config | options))
  return tensors


def _RobertaTokenizer(unknown):
  marks = ['<s>', '<pad>', '</s>', unknown, '<mask>']
  ids = {word: i for i, word in enumerate([*marks, *WORDS])}
  tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unknown))
  tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
  tokenizer.add_special_tokens(marks)
  tokenizer.post_processor = tokenizers.processors.RobertaProcessing(('</s>', 2), ('<s>', 0))
  return tokenizer
