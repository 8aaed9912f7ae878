"""Trains a small tagger or question answerer from scratch on generated files.

python benchmarks/reference/bert_generated.py {tagger,answers} OUT_DIR
"""

import argparse
import json
import pathlib
import random
import sys

from zoo import trainer

NAMES = ['Anna', 'Omar', 'Mei', 'Ivan', 'Sofia', 'Jordan', 'Florence', 'Victoria']
SURNAMES = ['Okafor', 'Silva', 'Lindqvist', 'Tanaka', 'York']
# The last three are names too, so only the words around them tell which is meant.
PLACES = ['Lisbon', 'Oslo', 'New York', 'Cape Town', 'Lima', 'Jordan', 'Florence', 'Victoria']
FILLERS = ['today', 'again', 'at last', 'as planned', 'in the rain', 'with a friend']
SENTENCES = [
  'PER flew to LOC',
  'LOC welcomed PER',
  'PER met PER near LOC',
  'we left LOC',
  'PER sang',
]
FACTS = {
  'Where did they go?': ('They went to {}.', PLACES),
  'Who was the guide?': ('The guide was {}.', [f'{a} {b}' for a in NAMES for b in SURNAMES]),
  'What did it cost?': ('It cost {}.', [f'{n} euros' for n in range(10, 40)]),
}
SMALL = (
  'task.pretrained:None;task.codec.tokenizer.vocab_size:200;task.encoder.num_segments:2;'
  'task.encoder.trunk.stack.num_layers:2;task.encoder.trunk.stack.mdl_dim:64;'
  'task.encoder.trunk.stack.hidden_dim:128;task.encoder.trunk.stack.num_atten_heads:4;'
  'train.optimizer:Muon;train.learning_rate:0.003;train.eval_interval_epochs:None;'
  'input.batching.batch_size:32'
)


def Conll(rng):
  """One sentence."""
  rows = []
  for word in f'{rng.choice(FILLERS)} {rng.choice(SENTENCES)} {rng.choice(FILLERS)}'.split():
    if word in ('PER', 'LOC'):
      person = [rng.choice(NAMES), *rng.sample(SURNAMES, rng.randint(0, 1))]
      parts = person if word == 'PER' else rng.choice(PLACES).split()
      rows += [f'{part} {"I" if i else "B"}-{word}' for i, part in enumerate(parts)]
    else:
      rows.append(f'{word} O')
  return '\n'.join(rows) + '\n\n'


def Paragraph(rng):
  """Three facts in any order among idle sentences, and a question on each."""
  passage, questions = '', []
  for question in rng.sample(list(FACTS), len(FACTS)):
    template, choices = FACTS[question]
    answer = rng.choice(choices)
    passage += ''.join(f'We walked {x}. ' for x in rng.sample(FILLERS, rng.randint(0, 2)))
    answers = [{'answer_start': len(passage) + template.index('{'), 'text': answer}]
    passage += template.format(answer) + ' '
    questions.append({'question': question, 'answers': answers})
  return {'context': passage, 'qas': questions}


def Run(what, out):
  """Writes the files, trains through the command line and returns its exit status."""
  out.mkdir(parents=True, exist_ok=True)
  for split, count in (('train', 2000), ('dev', 200)):
    rng = random.Random(split)
    if what == 'tagger':
      (out / f'{split}.conll').write_text(''.join(Conll(rng) for _ in range(count)))
    else:
      paragraphs = [Paragraph(rng) for _ in range(count)]
      (out / f'{split}.json').write_text(json.dumps({'data': [{'paragraphs': paragraphs}]}))
  model, more = {
    'tagger': ('Tagger', 'train.max_steps:300'),
    # Most passages need several windows of this length.
    'answers': ('QuestionAnswering', 'train.max_steps:500;task.codec.max_length:36'),
  }[what]
  return trainer.Main(
    [
      f'--model=bert.finetune.{model}',
      f'--data_dir={out}',
      f'--logdir={out / "run"}',
      f'--model_params_override={SMALL};{more}',
    ]
  )


if __name__ == '__main__':
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('what', choices=('tagger', 'answers'))
  parser.add_argument('out', type=pathlib.Path)
  args = parser.parse_args()
  sys.exit(Run(args.what, args.out))
