"""An image model outside Python, as LiteRT runs it."""

import pathlib
from collections.abc import Callable, Sequence

import tensorflow as tf
from PIL import Image

from zoo.core import data
from zoo.core.nested_map import NestedMap
from zoo.core.serving import example_script, litert_form, signatures
from zoo.tasks.image.codec import PictureCodec


def ForLiteRt(
  codec: PictureCodec, answer: Callable[[NestedMap], signatures.Outputs], labels: Sequence[str]
) -> litert_form.LiteRtForm:
  """Takes uint8 `images` of the codec's size, and gives the batch to `answer`."""
  scaling = codec.scaling and {
    'sides': codec.scaling.Sides(*codec.shape[:2]),
    'keep_aspect': codec.scaling.params.keep_aspect,
    'resample': codec.scaling.params.resample,
  }
  return litert_form.LiteRtForm(
    [tf.TensorSpec([1, *codec.shape], tf.uint8, 'images')],
    lambda images: answer(NestedMap(images=images)),
    example_script.Call('zoo.tasks.image.standalone.PictureAnswerer', example_script.MODEL),
    {
      'shape': codec.shape,
      'bit_depth': codec.params.bit_depth,
      'lay_on_white': codec.params.lay_on_white,
      'scaling': scaling,
      'labels': labels,
    },
    _Saved,
  )


def _Saved(record: data.Record, path: pathlib.Path) -> str:
  picture = record.fields[0]
  if isinstance(picture, str):
    return picture
  Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(path, 'PNG')
  return str(path)
