"""Records what Transformers computes from pictures' files. It needs torch and transformers.

  python -m benchmarks.reference.image_transformers record DIR [PICTURE ...]
  python -m benchmarks.reference.image_compare DIR
  python -m benchmarks.reference.image_transformers exports DIR

`record` also writes `transformers.json`, the sample that tests/tasks/image keeps. `exports` runs
the folders that `image_compare` has exported.
"""

import argparse
import json
import pathlib

import numpy as np
import safetensors.numpy
import torch
import transformers
from transformers.image_utils import load_image

from tests.tasks.image import sources

PUBLISHED = ['google/vit-base-patch16-224', 'microsoft/resnet-50', 'facebook/dinov2-small']
SAMPLED_COLUMNS = 8


def Outputs(source, paths, backend='pil'):
  """The [N, C] logits of a classifier, or else the [N, D] vectors."""
  [name] = transformers.AutoConfig.from_pretrained(source).architectures
  model = getattr(transformers, name).from_pretrained(source).eval()
  processor = transformers.AutoImageProcessor.from_pretrained(source, backend=backend)
  found = model(**processor([load_image(str(each)) for each in paths], return_tensors='pt'))
  if 'logits' in found:
    return found.logits.numpy()
  vectors = found.last_hidden_state[:, 0] if name == 'ViTModel' else found.pooler_output
  return vectors.flatten(1).numpy()


def WriteRandomModel(folder, name):
  """Returns the shapes of the tensors that Transformers saves for that model."""
  architecture, config, _ = sources.MODELS[name]
  config = transformers.AutoConfig.for_model(**config)
  getattr(transformers, architecture)(config).save_pretrained(folder)
  tensors = safetensors.numpy.load_file(folder / 'model.safetensors')
  shapes = {key: each.shape for key, each in tensors.items()}
  sources.WriteModel(folder, name, shapes)
  return shapes


def Record(out, pictures):
  generated = sources.WritePictures(out / 'pictures')
  paths = [str(each.absolute()) for each in [*generated, *pictures]]
  whole, sample = {}, {}
  for name in [*sources.MODELS, *PUBLISHED]:
    source = name if name in PUBLISHED else str(out / name)
    sample[name] = {} if name in PUBLISHED else {'shapes': WriteRandomModel(out / name, name)}
    whole[source] = Outputs(source, paths)
    kept = whole[source][: len(generated), :SAMPLED_COLUMNS]
    sample[name]['outputs'] = kept.astype(float).round(5).tolist()
    if name in PUBLISHED:
      gap = np.abs(Outputs(source, paths, 'torchvision') - whole[source]).max()
      print(f"{name}: Transformers' two ways to scale a picture differ by {gap:.1e}")
  lines = ',\n'.join(f'{json.dumps(name)}: {json.dumps(each)}' for name, each in sample.items())
  (out / 'transformers.json').write_text(f'{{\n{lines}\n}}\n')
  outputs = {source: each.tolist() for source, each in whole.items()}
  (out / 'outputs.json').write_text(json.dumps({'paths': paths, 'outputs': outputs}))


def RunExports(out, _):
  recorded = json.loads((out / 'outputs.json').read_bytes())
  for source, wanted in recorded['outputs'].items():
    given = Outputs(out / 'exports' / pathlib.Path(source).name, recorded['paths'])
    print(f'{source}: the export differs by {np.abs(given - wanted).max():.1e}')


def Main():
  jobs = {'record': Record, 'exports': RunExports}
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('what', choices=jobs)
  parser.add_argument('out', type=pathlib.Path)
  parser.add_argument('pictures', type=pathlib.Path, nargs='*')
  args = parser.parse_args()
  with torch.inference_mode():
    jobs[args.what](args.out.absolute(), args.pictures)


if __name__ == '__main__':
  Main()
