"""Writes a tiny run of each family, with what it predicts and how it goes on training.

Run it once with each release that has a new format: python store_logdirs.py FOLDER
"""

import json
import os
import pathlib
import random
import shutil
import sys
import tempfile

import numpy as np
from PIL import Image

import zoo
from zoo import trainer

STEPS = 30
_SMALL = 'task.*.num_layers:1;task.*.mdl_dim:8;task.*stack.hidden_dim:8;task.*.num_atten_heads:2'
_BRIEF = 'task.decode.max_new_tokens:6'
_LM = f'{_SMALL};{_BRIEF};task.codec.row_length:32;input.batching.batch_size:128'
_TEXTS = ['the red', 'a cat sees']
# For each run: its model, its overrides and some inputs.
RUNS = {
  'lm': ('lm.text.CharSmall', _LM, _TEXTS),
  'lm_lora': ('lm.text.CharSmall', f'{_LM};train.init_from:lm;task.lora:Lora', _TEXTS),
  'lm_lora_pretrained': (
    'lm.pretrained.SmolLm2Lora',
    f'task.pretrained.source:exported;{_BRIEF};train.learning_rate:0.01',
    _TEXTS,
  ),
  't5': (
    't5.span_corruption.T5Tiny',
    f'{_SMALL};{_BRIEF};task.*.dim_per_head:4;task.vocab_size:128;'
    'task.codec.tokenizer.vocab_size:128;task.codec.window:16',
    ['the <extra_id_0> dog'],
  ),
  'bert': ('bert.pretrain.BertTiny', f'{_SMALL};task.codec.max_length:32', ['the [MASK] dog']),
  'bert_classifier': (
    'bert.finetune.Classifier',
    'task.pretrained.source:bert;train.learning_rate:0.02',
    ['the red dog sees a cat', 'a blue cat'],
  ),
  'image': (
    'image.folders.LeNet5',
    'task.codec.height:8;task.codec.width:8;task.encoder.filters:[2];task.encoder.hidden_dim:8',
    ['data/train/dark/0.png', 'data/train/light/1.png'],
  ),
}


def _WriteData(folder):
  rng = random.Random(0)
  words = [('the', 'a'), ('red', 'blue'), ('dog', 'cat'), ('sees', 'likes'), ('me', 'birds')]
  for split, count in (('train', 60), ('dev', 8)):
    texts = [' '.join(map(rng.choice, words)) for _ in range(count)]
    rows = [{'prompt': text[:8], 'answer': text[8:]} for text in texts]
    table = ''.join(f'{text}\t{text.split()[1]}\n' for text in texts)
    for label, shade in (('dark', 40), ('light', 200)):
      (folder / split / label).mkdir(parents=True)
      for i in range(2):
        picture = Image.fromarray(np.full([8, 8], shade + rng.randrange(40), np.uint8))
        picture.save(folder / split / label / f'{i}.png')
    (folder / f'{split}.txt').write_text('\n\n'.join(texts) + '\n')
    (folder / f'{split}.jsonl').write_text(''.join(json.dumps(row) + '\n' for row in rows))
    (folder / f'{split}.tsv').write_text(f'sentence\tlabel\n{table}')


def Main(folder):
  folder.mkdir()
  os.chdir(folder)
  _WriteData(folder / 'data')
  recorded = {}
  for name, (model, overrides, inputs) in RUNS.items():
    # Without dropout, the number of cores changes only the rounding.
    if name == 'image':
      overrides += ';task.encoder.dropout_prob:0.0'
    else:
      overrides += ';task.*.*_dropout_prob:0.0'
    if name == 'bert_classifier':
      overrides += ';task.head.dropout_prob:0.0'
    zoo.Train(model, name, overrides=f'{overrides};train.max_steps:{STEPS}', data_dir='data')
    if name == 'lm':
      trainer.Main(['--logdir=lm', '--mode=export', '--format=huggingface', '--output=exported'])
    best = [each[0] for each in zoo.Predictor(name).Predict(inputs)]
    with tempfile.TemporaryDirectory() as scratch:
      copy = shutil.copytree(name, f'{scratch}/run')
      resumed = zoo.Train(logdir=copy, overrides=f'train.max_steps:{STEPS + 3}')
    recorded[name] = {
      'model': model,
      'overrides': overrides,
      'inputs': inputs,
      'predictions': [[each.text, each.score] for each in best],
      'resumed_step': resumed.step,
      'resumed_loss': resumed.scores['loss'],
    }
  record = {'folder': str(folder), 'runs': recorded}
  (folder / 'recorded.json').write_text(json.dumps(record, indent=1) + '\n')


if __name__ == '__main__':
  Main(pathlib.Path(sys.argv[1]).absolute())
