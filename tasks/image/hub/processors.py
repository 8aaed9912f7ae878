"""`preprocessor_config.json`: how Transformers brings a picture to a model's input."""

import math

from PIL import Image

from zoo.core import errors, hyperparams
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Json, Source
from zoo.tasks.image import scaling
from zoo.tasks.image.model import ImageTask

_Sides = tuple[int, int]

FILE = 'preprocessor_config.json'
_SHARED: dict[str, Json] = {
  'do_normalize': True,
  'image_mean': 0.5,
  'image_std': 0.5,
  'rescale_factor': 1 / 255,
  'resample': 3,
  'size': 224,
}
# What each class assumes for the keys that a file leaves out.
_DEFAULTS: dict[str, dict[str, Json]] = {
  'ViT': _SHARED | {'resample': 2, 'do_center_crop': False, 'crop_size': None},
  'ConvNext': _SHARED | {'size': 384, 'crop_pct': 0.875},
  'Bit': _SHARED
  | {
    'do_center_crop': True,
    'crop_size': 224,
    'image_mean': [0.48145466, 0.4578275, 0.40821073],
    'image_std': [0.26862954, 0.26130258, 0.27577711],
  },
}
_CLASS_KEYS = ('image_processor_type', 'feature_extractor_type')
_CLASSES = {
  kind + suffix: kind
  for kind in _DEFAULTS
  for suffix in ('ImageProcessor', 'ImageProcessorFast', 'ImageProcessorPil', 'FeatureExtractor')
}
_FIXED: dict[str, list[Json]] = {
  'do_resize': [True],
  'do_rescale': [True],
  'do_pad': [False],
  'data_format': ['channels_first'],
}
_HARMLESS = ('do_convert_rgb', 'processor_class', '_valid_processor_keys')
# From this size on, ConvNeXt's processor stretches a picture and does not crop it.
_CONVNEXT_STRETCHES_FROM = 384


def Configure(source: Source, usual_kind: str, p: hyperparams.Params) -> None:
  """Writes the preprocessing into a task's params, whose codec has its `channels`.

  Args:
    source: The model.
    usual_kind: The processor of its type of model, such as `ViT`, for a file that names none.
    p: The params to change.
  """
  source.Require(FILE)
  config = Config(source.Json(FILE), f'The {FILE} of {source.name}')
  kind = next((config.Choice(key, _CLASSES) for key in _CLASS_KEYS if key in config), usual_kind)
  config.values = _DEFAULTS[kind] | config.values
  config.RequireAmong(_FIXED)
  config.RequireAmong({'default_to_square': [kind == 'ViT']})
  config.RefuseOthers([*_DEFAULTS[kind], *_CLASS_KEYS, *_FIXED, *_HARMLESS, 'default_to_square'])
  if kind == 'ConvNext':
    scaled, cropped, keeps_aspect = _ConvNextSizes(config)
  else:
    scaled, cropped, keeps_aspect = _Sizes(config, number_is_edge=kind == 'Bit')
  if not math.isclose(config.Number('rescale_factor'), 1 / 255, rel_tol=1e-6):
    config.Refuse('a rescale_factor other than 1/255 is not implemented')
  filters = {str(each.value): each.name for each in Image.Resampling}
  config.values['resample'] = str(config.values['resample'])
  scaler = scaling.ScaleAndCrop.Params().Set(
    keep_aspect=keeps_aspect,
    crop_fraction=min(max(cropped) / max(scaled), 1.0),
    resample=config.Choice('resample', filters),
  )
  if scaler.Instantiate().Sides(*cropped) != scaled:
    config.Refuse(f'a crop of {cropped} from a size of {scaled} is not implemented')
  mean, std = [0.0], [1.0]
  if config.Flag('do_normalize'):
    mean, std = (_PerChannel(config, key, p.codec.channels) for key in ('image_mean', 'image_std'))
  if min(std) <= 0:
    config.Refuse('image_std must be above 0')
  config.Check()
  p.codec.Set(height=cropped[0], width=cropped[1], scaling=scaler, lay_on_white=False)
  p.Set(pixel_mean=mean, pixel_std=std)


def Describe(task: ImageTask) -> dict[str, Json]:
  """The way back: the content of the file for a task."""
  p, scaler, (height, width, channels) = task.params, task.codec.scaling, task.codec.shape
  if type(scaler) is not scaling.ScaleAndCrop:
    raise errors.NotSupportedError(
      'For Transformers, task.codec.scaling must be ScaleAndCrop. For a SavedModel, leave out '
      '--format.'
    )
  rows, columns = scaler.Sides(height, width)
  config: dict[str, Json] = {
    'image_processor_type': 'ViTImageProcessor',
    'size': {'height': rows, 'width': columns},
    'resample': Image.Resampling[scaler.params.resample].value,
    'do_convert_rgb': channels == 3,
    'image_mean': list(p.pixel_mean) * (channels // len(p.pixel_mean)),
    'image_std': list(p.pixel_std) * (channels // len(p.pixel_std)),
  }
  if scaler.params.keep_aspect:
    config['size'] = {'shortest_edge': rows}
  if scaler.params.keep_aspect or (rows, columns) != (height, width):
    config['image_processor_type'] = 'BitImageProcessor'
    config['crop_size'] = {'height': height, 'width': width}
  return config


def _Sizes(config: Config, number_is_edge: bool) -> tuple[_Sides, _Sides, bool]:
  """The size to scale to, the size to crop to, and whether the first is the shorter side's."""
  scaled, keeps_aspect = _Size(config, 'size', number_is_edge)
  if not config.Flag('do_center_crop'):
    if keeps_aspect:
      config.Refuse('a shortest_edge without do_center_crop gives no fixed size')
    return scaled, scaled, keeps_aspect
  return scaled, _Size(config, 'crop_size', number_is_edge=False)[0], keeps_aspect


def _ConvNextSizes(config: Config) -> tuple[_Sides, _Sides, bool]:
  """As `_Sizes`. Here `size` is what is left after the crop."""
  cropped, is_edge = _Size(config, 'size', number_is_edge=True)
  if not is_edge:
    config.Refuse('the size of a ConvNextImageProcessor must be a shortest_edge')
  if cropped[0] >= _CONVNEXT_STRETCHES_FROM:
    return cropped, cropped, False
  fraction = config.Number('crop_pct')
  if not 0 < fraction <= 1:
    config.Refuse('crop_pct must be above 0 and at most 1')
    fraction = 1
  edge = int(cropped[0] / fraction)
  return (edge, edge), cropped, True


def _Size(config: Config, key: str, number_is_edge: bool) -> tuple[_Sides, bool]:
  """A height and a width, and whether they stand for the shorter side."""
  value = config.values.get(key)
  if not isinstance(value, dict):
    return (config.Size(key), config.Size(key)), number_is_edge
  sizes = config.Section(key)
  is_edge = 'shortest_edge' in sizes and key == 'size'
  first, second = ('shortest_edge', 'shortest_edge') if is_edge else ('height', 'width')
  sizes.RefuseOthers([first, second])
  return (sizes.Size(first), sizes.Size(second)), is_edge


def _PerChannel(config: Config, key: str, channels: int) -> list[float]:
  value = config.values[key]
  numbers = value if isinstance(value, list) else [value] * channels
  if len(numbers) == channels and all(type(x) in (int, float) for x in numbers):
    return list(map(float, numbers))
  config.Refuse(f'{key} must be a number, or one for each of {channels} channels')
  return [1.0]
