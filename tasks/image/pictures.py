"""Pictures, as users have them, to arrays of one size."""

import io
import os
import pathlib
import warnings

import numpy as np
import tensorflow as tf
from PIL import ExifTags, Image, ImageOps

from zoo.core import data, errors
from zoo.tasks.image.scaling import ScaleAndCrop

Picture = np.ndarray | bytes | str | os.PathLike[str]
_FORMATS = ('PNG', 'JPEG', 'BMP', 'GIF', 'WEBP', 'TIFF', 'PPM', 'AVIF')
_MODES = {1: 'L', 3: 'RGB'}
# What makes a picture upright, by its EXIF orientation.
_TURNS = {
  2: Image.Transpose.FLIP_LEFT_RIGHT,
  3: Image.Transpose.ROTATE_180,
  4: Image.Transpose.FLIP_TOP_BOTTOM,
  5: Image.Transpose.TRANSPOSE,
  6: Image.Transpose.ROTATE_270,
  7: Image.Transpose.TRANSVERSE,
  8: Image.Transpose.ROTATE_90,
}
_PNG_DEPTH_OFFSET = 24


def Suffixes() -> set[str]:
  """Those of the files that can be read, in lower case."""
  return {suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS}


def ToPixels(
  picture: Picture,
  shape: tuple[int, int, int],
  place: str,
  bit_depth: int = 16,
  scaling: ScaleAndCrop | None = None,
  lay_on_white: bool = True,
) -> np.ndarray:
  """The uint8 [H, W, C] middle of a picture, which is scaled to fill `shape`.

  Args:
    picture: uint8 pixels as [H, W] or [H, W, C], the content of a file, or its name.
    shape: The height, the width, and 1 or 3 channels.
    place: Where the picture came from, for a message.
    bit_depth: How many bits the values of a 16-bit file use.
    scaling: Another way to bring it to that size.
    lay_on_white: Whether transparent parts become white, or show the colours that they hide.
  """
  height, width, channels = shape
  if isinstance(picture, np.ndarray):
    picture = _Checked(picture, place)
    if picture.shape == shape and scaling is None:
      return picture
    image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
  else:
    image = _Decoded(picture, place, bit_depth)
  if image.width * height != image.height * width and (not scaling or scaling.params.keep_aspect):
    data.Note('Pictures of another shape, which were cut to their middle', place)
  image = _Opaque(image, lay_on_white, place).convert(_MODES[channels])
  fitted = scaling(image, height, width, place) if scaling else ImageOps.fit(image, (width, height))
  return np.asarray(fitted).reshape(shape)


def _Opaque(image: Image.Image, lay_on_white: bool, place: str) -> Image.Image:
  if not image.has_transparency_data:
    return image
  image = image.convert('RGBA')
  if lay_on_white:
    return Image.alpha_composite(Image.new('RGBA', image.size, 'white'), image)
  if np.asarray(image.getchannel('A')).min() < 255:
    what = 'Pictures whose transparency was dropped (see task.codec.lay_on_white)'
    data.Note(what, place, warn=True)
  return image


def _Checked(pixels: np.ndarray, place: str) -> np.ndarray:
  stacked = pixels[..., None] if pixels.ndim == 2 else pixels
  if pixels.dtype != np.uint8 or stacked.ndim != 3 or stacked.shape[2] > 4 or not pixels.size:
    raise errors.BadValueError(
      f'{place}, is {pixels.dtype} of shape {list(pixels.shape)}, but pixels must be uint8, as '
      '[height, width] or [height, width, channels].'
    )
  return stacked


def _Decoded(file: bytes | str | os.PathLike[str], place: str, bit_depth: int) -> Image.Image:
  """Returns the picture upright, and with 8 bits a channel."""
  path = pathlib.Path('the picture' if isinstance(file, bytes) else file).expanduser()
  installed = set(Image.registered_extensions().values())  # Not every Pillow has AVIF.
  formats = [each for each in _FORMATS if each in installed]
  try:
    content = file if isinstance(file, bytes) else path.read_bytes()
    with warnings.catch_warnings(action='ignore', category=UserWarning):  # Of odd metadata.
      warnings.simplefilter('error', Image.DecompressionBombWarning)
      opened = Image.open(io.BytesIO(content), formats=formats)
      if opened.format != 'MPO' and getattr(opened, 'is_animated', False):
        data.Note('Pictures of several frames, of which the first was read', place)
      opened.load()
      turn = _Turn(opened, place)
    image = _With8Bits(opened, content, bit_depth, place)
  except Image.UnidentifiedImageError:
    raise errors.BadValueError(
      f'{place}: {path} is none of {", ".join(formats)}. Convert it, or remove it.'
    ) from None
  except Exception as error:  # Pillow's decoders raise many types.
    cause = getattr(error, 'strerror', None) or error
    raise errors.BadValueError(f'{place}: cannot read {path}: {cause}') from None
  if image.mode in ('I', 'F'):
    raise errors.BadValueError(f'{place}: {path} has 32-bit values. Save it as PNG.')
  return image if turn is None else image.transpose(turn)


def _Turn(image: Image.Image, place: str) -> Image.Transpose | None:
  """Reads the orientation alone, since cameras write other fields of EXIF with odd types."""
  try:
    return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
  except Exception:  # As for the pixels.
    data.Note('Pictures with damaged EXIF, which were not turned upright', place, warn=True)
    return None


def _With8Bits(image: Image.Image, content: bytes, bit_depth: int, place: str) -> Image.Image:
  """Scales 16-bit values down. `convert` would clip them."""
  if image.mode.startswith('I;16') or (image.mode, image.format) == ('I', 'PPM'):
    return Image.fromarray(_Narrowed(np.asarray(image), bit_depth, place))
  if image.format != 'PNG' or content[_PNG_DEPTH_OFFSET] != 16:
    return image
  # Of a PNG with several channels, Pillow keeps only the high bytes.
  colors = tf.io.decode_png(content, channels=3, dtype=tf.uint16).numpy()
  narrow = Image.fromarray(_Narrowed(colors, bit_depth, place))
  if image.has_transparency_data:
    narrow.putalpha(image.convert('RGBA').getchannel('A'))
  return narrow


def _Narrowed(values: np.ndarray, bit_depth: int, place: str) -> np.ndarray:
  used = int(values.max()).bit_length()
  if used > bit_depth:
    what = 'Pictures with values beyond task.codec.bit_depth, which were clipped (raise it)'
    data.Note(what, place, warn=True)
  elif bit_depth == 16 and 0 < used <= 12:
    what = '16-bit pictures that are nearly black (for 12-bit values, set task.codec.bit_depth:12)'
    data.Note(what, place, warn=True)
  return np.minimum(values >> (bit_depth - 8), 255).astype(np.uint8)
