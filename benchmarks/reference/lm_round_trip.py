"""Takes each type of language model, and adapters of it, from Transformers to us and back.

python benchmarks/reference/lm_round_trip.py write DIR [NAME...]    # With torch and peft.
python benchmarks/reference/lm_round_trip.py ours DIR [NAME...]
python benchmarks/reference/lm_round_trip.py read DIR [NAME...]     # With torch and peft.

The models are small and random, with every weight moved off its initial value. A NAME may also be
a hub name. Each adapter is trained for three steps by the program that writes it.
"""

import functools
import json
import pathlib
import sys

import numpy as np
from lm import IDS, TINY, TINY_NEW_TOKENS

NAMES = ('gpt2', 'llama', 'mistral', 'mixtral', 'qwen2_window', 'qwen3', 'gemma3', 'gemma3_untied')
TEXT = 'Two small birds sit on the wall of the café, in 2024.'
STEPS = 3


def _Report(what, ours, theirs):
  print(f'  {what}: logits within {np.abs(ours - theirs).max():.1e}', flush=True)


def _TheirLogits(model):
  import torch

  with torch.no_grad():
    return np.concatenate([model.eval()(torch.tensor([row])).logits[0] for row in IDS])


def _WriteRandom(name, folder):
  import torch
  import transformers

  config = json.loads(json.dumps(TINY[name]))
  kind = {'gpt2': 'GPT2', 'qwen2': 'Qwen2', 'qwen3': 'Qwen2', 'gemma3_text': 'Gemma'}
  blank = getattr(transformers, f'{kind.get(config["model_type"], "Llama")}Tokenizer')()
  tokenizer = blank.train_new_from_iterator([TEXT] * 9, 300, show_progress=False)
  ids = {f'{role}_token_id': getattr(tokenizer, f'{role}_token_id') for role in ('bos', 'eos')}
  config = transformers.AutoConfig.for_model(**config, **ids, vocab_size=len(tokenizer))
  model = transformers.AutoModelForCausalLM.from_config(config)
  with torch.no_grad():
    for weight in model.parameters():
      weight += 0.2 * torch.randn_like(weight)
  model.save_pretrained(folder)
  tokenizer.save_pretrained(folder)


def Write(name, folder, source):
  import peft
  import torch
  import transformers

  torch.manual_seed(0)
  if name in TINY:
    _WriteRandom(name, source)
  model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
  search = {'max_new_tokens': TINY_NEW_TOKENS, 'min_new_tokens': TINY_NEW_TOKENS}
  record = {
    'logits': _TheirLogits(model),
    'greedy': [model.generate(torch.tensor([row]), **search)[0, len(row) :] for row in IDS],
    'ids': transformers.AutoTokenizer.from_pretrained(source)(
      TEXT, add_special_tokens=False
    ).input_ids,
  }
  targets = ['q_proj', 'o_proj'] if name == 'mixtral' else 'all-linear'
  model = peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=targets))
  optimizer = torch.optim.Adam(model.parameters(), 0.003)
  for _ in range(STEPS):
    optimizer.zero_grad()
    model(torch.tensor(IDS[:1]), labels=torch.tensor(IDS[:1])).loss.backward()
    optimizer.step()
  model.save_pretrained(folder / 'their_adapter')
  np.savez(folder / 'theirs', **record, adapted=_TheirLogits(model))


def Ours(name, folder, source):
  import tensorflow as tf

  from zoo import pretrained
  from zoo.core import data, optimizer, py_utils, schedule
  from zoo.core.exporting import export, hugging_face, peft
  from zoo.core.graph import step_context

  def Logits(task):
    batch = data.Pad(IDS).Transform(tf.constant)
    with step_context.Open(do_eval=True):
      return task.ComputePredictions(task.theta, batch).logits[batch.paddings == 0].numpy()

  theirs = np.load(folder / 'theirs.npz')
  search = (
    f'task.decode.max_new_tokens:{TINY_NEW_TOKENS};task.decode.rules.min_length:{TINY_NEW_TOKENS}'
  )
  task = pretrained.Load(source, search)
  _Report('Their model', Logits(task), theirs['logits'])
  prompts = py_utils.NestedMap(prompt=data.Pad(IDS, left=True)).Transform(tf.constant)
  with step_context.Open(do_eval=True):
    greedy = task.Serve(task.theta, prompts)['ids'][:, 0]
  same_ids = task.codec.tokenizer.Encode([TEXT]) == [theirs['ids'].tolist()]
  print(f'  Same greedy text: {np.array_equal(greedy, theirs["greedy"])}; same ids: {same_ids}')
  _Report('Their adapter', Logits(pretrained.Load(folder / 'their_adapter')), theirs['adapted'])

  p = pretrained.TaskParams(source, 'task.lora:Lora;task.lora.rank:4;task.lora.alpha:6.0')
  p.train.Set(optimizer=optimizer.Adam.Params(), lr_schedule=schedule.Constant.Params())
  p.train.learning_rate = 0.003
  task, _ = p.pretrained.Instantiate().Load(p)
  (examples,) = task.codec.Encode([data.Record((TEXT[:20],))], data.Purpose.TRAIN)
  for _ in range(STEPS):
    task.TrainStep(task.codec.Collate(examples, None))
  np.save(folder / 'ours', Logits(task))
  family = {'describe': pretrained.Describe, 'load': pretrained.Load}
  export.Export(task, peft.Writer(task, **family), folder / 'our_adapter')
  export.Export(task, functools.partial(hugging_face.Export, **family), folder / 'our_model')


def Read(name, folder, source):
  import peft
  import torch
  import transformers

  ours, theirs = np.load(folder / 'ours.npy'), np.load(folder / 'theirs.npz')
  print(f'  Our training moved the logits by {np.abs(ours - theirs["logits"]).max():.1e}')
  model = transformers.AutoModelForCausalLM.from_pretrained(folder / 'our_model')
  _Report(f'Our {type(model).__name__}', ours, _TheirLogits(model))
  tokenizer = transformers.AutoTokenizer.from_pretrained(folder / 'our_model')
  print(
    f'  Same ids: {tokenizer(TEXT, add_special_tokens=False).input_ids == theirs["ids"].tolist()}'
  )
  model = peft.AutoPeftModelForCausalLM.from_pretrained(folder / 'our_adapter', dtype=torch.float32)
  _Report('Our adapter', ours, _TheirLogits(model))


def Main(phase, root, *names):
  for name in names or NAMES:
    print(name, flush=True)
    folder = pathlib.Path(root, pathlib.PurePath(name).name).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    source = str(folder / 'their_model') if name in TINY else name
    {'write': Write, 'ours': Ours, 'read': Read}[phase](name, folder, source)


if __name__ == '__main__':
  Main(*sys.argv[1:])
