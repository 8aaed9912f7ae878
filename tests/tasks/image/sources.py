"""Small random models and test pictures, which are the same for Transformers and for the tests.

`benchmarks/reference/image_transformers.py` imports this, so it must not import zoo.
"""

import json
import zlib

import numpy as np
import safetensors.numpy
from PIL import ExifTags, Image

_LABELS = {'id2label': {'0': 'cat', '1': 'crane', '2': 'crane'}}
_VIT = {'hidden_size': 8, 'num_hidden_layers': 2, 'num_attention_heads': 2, 'patch_size': 4}
_RESNET = {'model_type': 'resnet', 'embedding_size': 4, 'hidden_sizes': [8, 12], 'depths': [2, 1]}
_COLOURS = {'image_mean': [0.4, 0.5, 0.6], 'image_std': [0.2, 0.3, 0.25]}
# The class, the config and the image processor's config of each model.
MODELS = {
  'vit': (
    'ViTForImageClassification',
    {'model_type': 'vit', 'intermediate_size': 12, 'image_size': [8, 12], **_VIT, **_LABELS},
    {'size': {'height': 8, 'width': 12}},
  ),
  'vit_alone': (
    'ViTModel',
    {'model_type': 'vit', 'intermediate_size': 12, 'image_size': 8, 'hidden_act': 'relu', **_VIT},
    {'size': 11, 'do_center_crop': True, 'crop_size': 8, 'do_normalize': False, 'resample': 1},
  ),
  'dinov2': (
    'Dinov2ForImageClassification',
    {'model_type': 'dinov2', 'image_size': 20, 'mlp_ratio': 2, **_VIT, **_LABELS},
    {'image_processor_type': 'BitImageProcessor', 'size': 15, 'crop_size': 12},
  ),
  'dinov2_alone': (
    'Dinov2Model',
    {'model_type': 'dinov2', 'image_size': 8, **_VIT},
    {'size': {'shortest_edge': 17}, 'crop_size': {'height': 12, 'width': 16}, **_COLOURS},
  ),
  'resnet': (
    'ResNetForImageClassification',
    _RESNET | _LABELS,
    {'feature_extractor_type': 'ConvNextFeatureExtractor', 'size': 24, **_COLOURS},
  ),
  'resnet_basic': (
    'ResNetModel',
    _RESNET | {'layer_type': 'basic', 'downsample_in_first_stage': True},
    {'image_processor_type': 'ConvNextImageProcessor', 'size': 29, 'crop_pct': 0.95},
  ),
  'resnet_v1': ('ResNetModel', _RESNET | {'downsample_in_bottleneck': True}, {'size': 384}),
}


def WriteModel(folder, name, shapes, config=(), processor=()):
  """Writes one of `MODELS`, with any changes to its configs, and returns its tensors."""
  architecture, own_config, own_processor = MODELS[name]
  folder.mkdir(parents=True, exist_ok=True)
  whole = {'architectures': [architecture], **own_config, **dict(config)}
  (folder / 'config.json').write_text(json.dumps(whole))
  (folder / 'preprocessor_config.json').write_text(json.dumps(own_processor | dict(processor)))
  tensors = {key: _Tensor(key, shape) for key, shape in shapes.items()}
  safetensors.numpy.save_file(tensors, folder / 'model.safetensors', {'format': 'pt'})
  return tensors


def _Tensor(name, shape):
  if name.endswith('num_batches_tracked'):
    return np.array(7)
  values = np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape)
  if name.endswith('running_var'):
    return np.exp(values / 2).astype(np.float32)
  if name.endswith('.weight') and len(shape) == 1:
    return (1 + values / 4).astype(np.float32)
  return (values / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 4)).astype(np.float32)


def WritePictures(folder):
  """Writes pictures that are wide, tall, grey, transparent and turned, and returns their paths."""
  folder.mkdir(parents=True, exist_ok=True)
  rng, turned = np.random.RandomState(0), Image.Exif()
  turned[ExifTags.Base.Orientation] = 6
  kinds = {
    'wide.png': ((301, 457, 3), {}),
    'tall.bmp': ((90, 53, 3), {}),
    'grey.png': ((28, 28), {}),
    'transparent.png': ((224, 224, 4), {}),
    'turned.png': ((240, 333, 3), {'exif': turned}),
  }
  for name, ((height, width, *channels), options) in kinds.items():
    coarse = rng.randint(256, size=(7, 7, *channels))
    pixels = coarse[np.arange(height) * 7 // height][:, np.arange(width) * 7 // width]
    noisy = pixels * 3 // 4 + rng.randint(64, size=pixels.shape)
    Image.fromarray(noisy.astype(np.uint8)).save(folder / name, **options)
  return [folder / name for name in kinds]
