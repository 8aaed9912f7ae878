"""The public surface: what stays as it is from one release to the next."""

import importlib
import importlib.util
import inspect
import pkgutil
import re

import zoo
from zoo import model_registry, trainer
from zoo.core import hyperparams
from zoo.core.config import literals, symbols, tree

CORE = """activations base_input_generator base_layer base_model base_model_params
batch_major_attention cluster_factory codec_task data errors hyperparams layers
layers_with_attention learner lora metrics nested_map nn optimizer process py_utils schedule
search seq2seq summary_utils test_utils token_metrics tshape attention rnn_cell rnn_layers
base_decoder beam_search_helper datasource generic_input model_helper plot quant_utils recurrent
symbolic tokenizers bn_layers conformer_layer conv_layers_with_time_padding spectrum_augmenter
multitask_model task_scheduler"""
MODULES = [
  'zoo',
  'zoo.compat',
  'zoo.model_registry',
  'zoo.pretrained',
  'zoo.trainer',
  *(f'zoo.core.{name}' for name in CORE.split()),
  *(f'zoo.tasks.{name}.recipes' for name in ('mt', 't5', 'bert', 'lm', 'image', 'asr')),
  'zoo.tasks.asr.frontend',
  'zoo.tasks.asr.streaming',
  'zoo.tasks.asr.whisper.subtitles',
  'zoo.tasks.image.codec',
  'zoo.tasks.image.encoders',
  'zoo.tasks.t5.names',
]
# Public names in modules that are otherwise internal.
ALSO = ['zoo.core.checkpoints.bundle.Reader', 'zoo.core.importing.flax.Reader']
# The protected methods that a subclass is told to override, or to call.
HOOKS = """_Advance _At _Batched _CastToFPropDtype _CreateAsset _CreateLayerVariables _CreateReadout
_InputBatch _Learn _Patterns _PreprocessInputBatch _ProcessRecord _RawLogits _Read
_SharedValues _SlotValues _Stamps _Update _UpdateAll _child_variable_scope_override _Mix _Gates
_ResetState _ZoneOut _ApplyZoneOut _GatesInternal _GetBias _ProcessNewC _RetrieveAndSplitGates
_PaddedSoftmax _DataSourceFromFilePattern _BuildDataSource _InputOpBucketingArgs _Preprocess
_StringsToIdsImpl _InitBeamSearchStateCallback _PreBeamSearchStepCallback
_PostBeamSearchStepCallback""".split()  # noqa: SIM905


def Names(module):
  """What a module lists in `__all__`, or else the functions and classes that it defines."""
  listed = getattr(module, '__all__', None) or [
    name
    for name, x in vars(module).items()
    if not name.startswith('_') and getattr(x, '__module__', None) == module.__name__
  ]
  further = f'zoo.core.porting.{module.__name__.removeprefix("zoo.core.")}'
  if module.__name__.count('.') == 2 and importlib.util.find_spec(further):
    listed = [*listed, *importlib.import_module(further).__all__]
  return {name: getattr(module, name) for name in sorted(listed)}


def Public():
  """Everything in MODULES and ALSO, by its full name."""
  public = {
    f'{module}.{name}': x
    for module in MODULES
    for name, x in Names(importlib.import_module(module)).items()
  }
  return public | {name: pkgutil.resolve_name(name) for name in ALSO}


def Configurables():
  """Every class with params, by the module and name under which logdirs store it."""
  found = {}
  for info in pkgutil.walk_packages(zoo.__path__, 'zoo.'):
    for name, x in vars(importlib.import_module(info.name)).items():
      is_ours = inspect.isclass(x) and x.__module__ == info.name and not name.startswith('_')
      if is_ours and issubclass(x, hyperparams.Configurable):
        found[tuple(symbols.Name(x).split('/')[1:])] = x
  return dict(sorted(found.items()))


def Params(p, prefix=''):
  """(key, default as text, description) for each param. A template shows as its class."""
  for name, entry in tree.Entries(p).items():
    if isinstance(entry.value, hyperparams.InstantiableParams):
      yield prefix + name, entry.value.cls.__name__, entry.description
    elif isinstance(entry.value, tree.Tree) and name != 'params_init':
      yield from Params(entry.value, f'{prefix}{name}.')
    elif name != 'cls':
      yield prefix + name, literals.Format(entry.value), entry.description


def OwnParams(cls):
  """Its nearest public base with params, and the params that it does not take from that as is."""
  bases = [x for x in cls.__mro__[1:] if hasattr(x, 'Params') and not x.__name__.startswith('_')]
  inherited = set(Params(bases[0].Params())) if bases else set()
  return next(iter(bases), None), [x for x in Params(cls.Params()) if x not in inherited]


def Lines():
  """One fact a line. Outside MODULES, a class keeps its name and params but not its methods."""
  public = Public()
  public_classes = set(filter(inspect.isclass, public.values()))
  stored = {'.'.join(key): cls for key, cls in Configurables().items()}
  described = set()
  for name, x in (public | stored).items():
    if not inspect.isclass(x):
      yield name + Signature(x)
      continue
    yield f'{name}: {", ".join(_Bases(x))}'
    if x in described or not x.__module__.startswith('zoo'):
      continue
    described.add(x)
    if x in public_classes:
      yield from _Members(name, x, public_classes)
      yield f'{name} needs {sorted(getattr(x, "__abstractmethods__", ()))}'
    if issubclass(x, hyperparams.Configurable):
      yield from (f'{name} param {key} = {default}' for key, default, _ in OwnParams(x)[1])
  for flag in [
    *trainer.FLAGS.get_flags_for_module(trainer),
    *(trainer._OWN[x] for x in trainer._OWN),
  ]:
    yield f'--{flag.name}={flag.default}'
    yield from (f'--{flag.name} takes {x}' for x in getattr(flag.parser, 'enum_values', ()))
  for key, cls in model_registry.GetAllRegisteredClasses().items():
    if cls.__module__.startswith('zoo.'):
      yield f'model {key}: {" ".join(x for x in dir(cls) if x.isupper() and x[0] != "_")}'
      for name, hook in vars(cls).items():
        if inspect.isfunction(hook) and re.match('_[A-Z]', name):
          yield f'{cls.__module__}.{cls.__name__}.{name}{Signature(hook)}'


def _Bases(cls):
  for base in cls.__bases__:
    yield from _Bases(base) if base.__name__.startswith('_') else [base.__name__]


def _Members(name, cls, public_classes):
  ours = [x for x in cls.__mro__ if x.__module__.startswith('zoo')]
  bases = [x for x in ours[1:] if x in public_classes]
  for key in sorted({key for x in ours for key in vars(x)}):
    signature = Signature(getattr(cls, key, None))
    is_inherited = any(hasattr(x, key) and Signature(getattr(x, key)) == signature for x in bases)
    is_constructor = key == '__init__' and not hasattr(cls, 'Params')
    if not is_inherited and (not key.startswith('_') or key in HOOKS or is_constructor):
      yield f'{name}.{key}{signature}'


def Signature(x):
  """Without annotations, which do not bind a caller."""
  if not (inspect.isfunction(x) or inspect.ismethod(x)) or not x.__module__.startswith('zoo'):
    return ''
  plain = [p.replace(annotation=p.empty) for p in inspect.signature(x).parameters.values()]
  return re.sub(r' at 0x\w+', '', str(inspect.Signature(plain)))
