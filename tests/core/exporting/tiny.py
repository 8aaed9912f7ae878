"""Small random models of every family, with tokenizers learned from a few sentences."""

import numpy as np

from zoo.core import data
from zoo.core.config import tree
from zoo.core.graph import weights
from zoo.tasks.bert import recipes as bert
from zoo.tasks.lm import recipes as lm
from zoo.tasks.mt import recipes as mt
from zoo.tasks.t5 import recipes as t5

SENTENCES = [
  'A dog runs through the park.',
  'Two small birds sit on a wall, and sing!',
  'The café opens at 9 in May.',
  'Who wrote this?',
]
ODD_TEXTS = [
  '',
  ' \u00a0',
  '  A\tdog\u2028runs \x1f',
  '東京タワー, привет 🙂',
  'ÉCOLE İstanbul ß ΟΔΟΣ 한국어 e\u0301\u200b\0$5^',
  'a [SEP] b[MASK] <s> <unk> <extra_id_0>the<extra_id_1> <extra_id_2><extra_id_77>',
  'a' * 101,
]


def Translation(**options):
  shape = {'vocab_size': 60, 'num_layers': 1, 'model_dim': 16, 'hidden_dim': 24, 'num_heads': 2}
  return mt.Transformer(**shape | options)


def T5(**options):
  shape = {'model_dim': 16, 'hidden_dim': 24, 'num_heads': 2, 'num_layers': 2, 'dim_per_head': 4}
  p = t5.T5(t5.Shape(**shape, vocab_size=48, num_buckets=8, max_distance=12, **options))
  p.codec.tokenizer.num_sentinels = 4
  return p


def Llama(**options):
  return lm.Llama(num_layers=2, model_dim=32, hidden_dim=24, num_heads=4, **options)


def Gpt2(**options):
  return lm.Gpt2(num_layers=2, model_dim=16, num_heads=2, **options)


def Bert(task_class, **options):
  shape = {'num_layers': 1, 'model_dim': 8, 'hidden_dim': 12, 'num_heads': 2, 'max_positions': 24}
  return bert.Bert(task_class, bert.Shape(**shape | options, vocab_size=100)).Set(name='task')


def Build(p, folder, num_fields=2):
  """The task, in which no weight is left at zero or one."""
  if 'max_new_tokens' in p.decode:
    p.decode.max_new_tokens = 6
  p.codec.tokenizer.assets_dir = str(folder / 'assets')
  if 'labels' in p.codec:
    p.codec.labels.names = ['O', 'B-X', 'I-X']
  tree.StampPaths(p, 'task')
  records = [data.Record((text,) * num_fields) for text in SENTENCES]
  p.codec.Instantiate().Prepare(data.TrainingData(lambda: iter(records), '', str(folder)))
  rng = np.random.default_rng(0)

  def Factory(spec):
    mean = 1.0 if spec.name.endswith('/scale/var') else 0.0
    return weights.FromValue(spec, rng.normal(mean, 0.4, spec.shape))

  return p.Instantiate(variable_factory=Factory)


def Records(inputs):
  return [
    data.Record(each if isinstance(each, tuple) else (each,), line=i)
    for i, each in enumerate(inputs, 1)
  ]
