"""Our side of the comparison with Transformers: logits and outputs in padded batches."""

import json

import zoo
from tests.tasks.bart import sources
from zoo import pretrained
from zoo.core import data
from zoo.core.graph import specs, step_context
from zoo.core.training import inference


def Batch(task, rows, purpose=data.Purpose.PREDICT):
  encoded = task.codec.Encode([data.Record(tuple(row)) for row in rows], purpose)
  return task.codec.Collate([example for (example,) in encoded], None)


def Logits(task):
  """[B, T, V], with zeros at padding."""
  batch = Batch(task, zip(sources.ENGLISH, sources.FRENCH, strict=True), data.Purpose.EVAL)
  with step_context.Evaluating(task.clock):
    return task.ComputePredictions(task.theta, batch).logits.numpy() * batch.tgt.weights[..., None]


def Outputs(folder, settings):
  """The ids and the texts of the best outputs, once `settings` are the model's own."""
  (folder / 'generation_config.json').write_text(json.dumps(settings))
  task = pretrained.Load(folder)
  batch = Batch(task, zip(sources.TEXTS))
  decode = inference.EvalFunction(task.Decode, specs.Signature(task.codec.BatchSchema(), batch))
  found = decode(batch, task.clock)
  rows = zip(found['ids'][:, 0].tolist(), found['lengths'][:, 0], strict=True)
  return [ids[:length] for ids, length in rows], [each[0].text for each in task.ReadOut(found)]


def FineTune(key, source, folder, steps=20):
  """Trains a registered model, from `source`, on the four pairs."""
  folder.mkdir(parents=True, exist_ok=True)
  for split in ('train', 'dev'):
    (folder / f'{split}.src').write_text('\n'.join(sources.ENGLISH) + '\n', encoding='utf-8')
    (folder / f'{split}.tgt').write_text('\n'.join(sources.FRENCH) + '\n', encoding='utf-8')
  overrides = {
    'task.pretrained.source': source,
    'train.max_steps': steps,
    'train.learning_rate': 0.01,
    'train.lr_schedule.warmup_steps': 1,
  }
  return zoo.Train(key, folder / 'run', data_dir=folder, overrides=overrides)
