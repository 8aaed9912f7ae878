"""Writes `interface.json`: the names of the params and hooks that each class of Lingvo's adds.

Run it with the Python of an environment that has Lingvo 0.14.2. A hook is a method that another
method of the class names.
"""

import importlib
import inspect
import json
import pathlib

from lingvo.core import base_layer

_MODULES = """activations attention base_decoder base_input_generator base_layer base_model
batch_major_attention beam_search_helper bn_layers conformer_layer conv_layers_with_time_padding
datasource layers layers_with_attention learner optimizer rnn_cell rnn_layers schedule
spectrum_augmenter tokenizers"""
_HERE = pathlib.Path(__file__).parent


def _Hooks(cls):
  members = {
    k: getattr(x, '__func__', x) for base in cls.__mro__[::-1] for k, x in vars(base).items()
  }
  methods = {k: x for k, x in members.items() if inspect.isfunction(x) and 'lingvo' in x.__module__}
  codes = [inspect.unwrap(each).__code__ for each in methods.values()]
  for code in codes:
    codes += filter(inspect.iscode, code.co_consts)
  named = {name for code in codes for name in code.co_names if name != code.co_name}
  return {name for name in named & methods.keys() if not name.startswith('__')}


def _Interface(cls):
  inherited = base_layer.BaseLayer if cls is not base_layer.BaseLayer else None
  params = set(cls.Params().GetKeys()) - set(inherited.Params().GetKeys() if inherited else ())
  hooks = _Hooks(cls) - (_Hooks(inherited) if inherited else set())
  return {'params': ' '.join(sorted(params)), 'hooks': ' '.join(sorted(hooks))}


if __name__ == '__main__':
  ours = (_HERE.parent / 'surface.txt').read_text()
  lines = [
    f'"{module}.{name}": {json.dumps(_Interface(cls))}'
    for module in _MODULES.split()
    for name, cls in sorted(vars(importlib.import_module(f'lingvo.core.{module}')).items())
    if f'zoo.core.{module}.{name}: ' in ours
    and hasattr(cls, 'FPropMeta')
    and name != 'SingleTaskModel'
  ]
  (_HERE / 'interface.json').write_text('{\n' + ',\n'.join(lines) + '\n}\n')
