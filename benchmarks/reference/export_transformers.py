"""Compares a run's logits with those that Transformers computes from its export.

python benchmarks/reference/export_transformers.py ours LOGDIR FILE.npz
zoo-trainer --logdir=LOGDIR --mode=export --format=huggingface --output=DIR
python benchmarks/reference/export_transformers.py theirs DIR FILE.npz    # With torch.

`ours` takes a hub name too. Each side tokenizes for itself.
"""

import sys

import numpy as np

TEXT = 'Two small birds sit on the wall of the café.'


def Ours(source, path):
  import tensorflow as tf

  import zoo
  from zoo.core import data
  from zoo.core.serving import signatures

  task = zoo.Predictor(source).task
  is_seq2seq = 'source' in task.codec.TokenFields()
  purpose = data.Purpose.EVAL if is_seq2seq else data.Purpose.PREDICT
  (examples,) = task.codec.Encode([data.Record((TEXT, TEXT) if is_seq2seq else (TEXT,))], purpose)
  batch = task.codec.Collate(examples, None).Transform(tf.constant)
  batch = batch.get('prompt', batch)
  with signatures.EvalMode():
    logits = task.ComputePredictions(task.theta, batch).logits
  more = {'decoder_input_ids': batch.tgt.ids} if is_seq2seq else {}
  np.savez(path, logits=logits, ids=batch.get('src', batch).ids, **more)


def Theirs(folder, path):
  import torch
  import transformers

  ours = dict(np.load(path))
  logits, ids = ours.pop('logits'), ours.pop('ids')
  (name,) = transformers.AutoConfig.from_pretrained(folder).architectures
  model, info = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
  tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
  text = TEXT
  if tokenizer.chat_template:
    chat = [{'role': 'user', 'content': TEXT}]
    text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
  same_ids = tokenizer(text).input_ids == ids[0].tolist()
  inputs = {key: torch.tensor(x).long() for key, x in (ours | {'input_ids': ids}).items()}
  with torch.no_grad():
    distance = np.abs(model(**inputs).logits.numpy() - logits).max()
  problems = {key: value for key, value in info.items() if value}
  print(f'{name}: logits within {distance:.1e}; same ids: {same_ids}; problems: {problems or None}')


if __name__ == '__main__':
  {'ours': Ours, 'theirs': Theirs}[sys.argv[1]](*sys.argv[2:])
