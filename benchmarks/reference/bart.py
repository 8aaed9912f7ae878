"""Compares small BART and Marian models with Transformers, then fine-tunes and exports each.

  python benchmarks/reference/bart.py FOLDER

FOLDER is from bart_transformers.py, which then also checks the exports.
"""

import json
import pathlib
import sys

import numpy as np

sys.path.insert(0, str(pathlib.Path(__file__).parents[2]))

import zoo
from tests.tasks.bart import running, sources
from zoo import pretrained, trainer


def Compare(design, folder):
  distance = np.abs(running.Logits(pretrained.Load(folder)) - np.load(folder / 'logits.npy')).max()
  searches = sources.Recorded(design)['searches']
  differing = [
    name
    for name, each in searches.items()
    if running.Outputs(folder, each['settings']) != (each['ids'], each['texts'])
  ]
  print(
    f'{design}: logits within {distance:.1e}; the same ids and texts under '
    f'{len(searches) - len(differing)} of {len(searches)} searches.',
    *differing,
  )
  return distance < 1e-4 and not differing


def Export(design, source, folder):
  """Plain designs get LoRA, and the others are trained whole."""
  settings = sources.Recorded(design)['searches']['beam_all']['settings']
  (source / 'generation_config.json').write_text(json.dumps(settings))
  key = 'BartLargeCnn' if design.startswith('bart') else 'OpusMt'
  running.FineTune(f'bart.finetune.{key}{"" if "_" in design else "Lora"}', source, folder)
  predictor = zoo.Predictor(folder / 'run')
  np.save(folder / 'logits.npy', running.Logits(predictor.task))
  (folder / 'texts.json').write_text(json.dumps(predictor(sources.TEXTS)))
  flags = [f'--logdir={folder / "run"}', '--mode=export']
  statuses = [
    trainer.Main([*flags, f'--format={name}', f'--output={folder / name}'])
    for name in ('huggingface', 'ctranslate2', 'saved_model')
  ]
  return not any(statuses)


if __name__ == '__main__':
  root = pathlib.Path(sys.argv[1])
  passed = [Compare(design, root / design) for design in sources.DESIGNS]
  passed += [Export(design, root / design, root / 'exports' / design) for design in sources.DESIGNS]
  sys.exit(0 if all(passed) else 1)
