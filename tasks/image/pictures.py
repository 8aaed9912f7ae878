"""Pictures, as users have them, to arrays of one size."""

import io
import os
import pathlib
import warnings

import numpy as np
from PIL import Image, ImageOps

from zoo.core import errors

Picture = np.ndarray | bytes | str | os.PathLike[str]
_FORMATS = ('PNG', 'JPEG', 'BMP', 'GIF', 'WEBP', 'TIFF', 'PPM')
_MODES = {1: 'L', 3: 'RGB'}


def Suffixes() -> set[str]:
  """Those of the files that can be read, in lower case."""
  return {suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS}


def ToPixels(picture: Picture, shape: tuple[int, int, int], place: str) -> np.ndarray:
  """The uint8 [H, W, C] middle of a picture, which is scaled to fill `shape`.

  Args:
    picture: uint8 pixels as [H, W] or [H, W, C], the content of a file, or its name.
    shape: The height, the width, and 1 or 3 channels.
    place: Where the picture came from, for a message.
  """
  height, width, channels = shape
  if isinstance(picture, np.ndarray):
    picture = _Checked(picture, place)
    if picture.shape == shape:
      return picture
    image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
  else:
    image = _Decoded(picture, place)
  if image.has_transparency_data:
    image = Image.alpha_composite(Image.new('RGBA', image.size, 'white'), image.convert('RGBA'))
  return np.asarray(ImageOps.fit(image.convert(_MODES[channels]), (width, height))).reshape(shape)


def _Checked(pixels: np.ndarray, place: str) -> np.ndarray:
  stacked = pixels[..., None] if pixels.ndim == 2 else pixels
  if pixels.dtype != np.uint8 or stacked.ndim != 3 or stacked.shape[2] > 4 or not pixels.size:
    raise errors.BadValueError(
      f'{place}, is {pixels.dtype} of shape {list(pixels.shape)}, but pixels must be uint8, as '
      '[height, width] or [height, width, channels].'
    )
  return stacked


def _Decoded(file: bytes | str | os.PathLike[str], place: str) -> Image.Image:
  """Upright, and with 8 bits a channel."""
  source = io.BytesIO(file) if isinstance(file, bytes) else pathlib.Path(file).expanduser()
  name = 'the picture' if isinstance(file, bytes) else source
  try:
    with (
      warnings.catch_warnings(action='error', category=Image.DecompressionBombWarning),
      Image.open(source, formats=_FORMATS) as opened,
    ):
      image = ImageOps.exif_transpose(opened)
  except Image.UnidentifiedImageError:
    raise errors.BadValueError(f'{place}: {name} is none of {", ".join(_FORMATS)}.') from None
  except Exception as error:  # Pillow's decoders raise many types.
    cause = getattr(error, 'strerror', None) or error
    raise errors.BadValueError(f'{place}: cannot read {name}: {cause}') from None
  if image.mode.startswith('I;16'):  # `convert` would clip these, not scale them.
    return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
  if image.mode in ('I', 'F'):
    raise errors.BadValueError(f'{place}: {name} has 32-bit values. Save it as PNG.')
  return image
