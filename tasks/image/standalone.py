"""Answers for the picture that is named as an argument: python example.py cat.jpg

With no argument, it reads the names from standard input.
"""

import numpy as np
from PIL import Image, ImageOps

from zoo.core.serving.standalone.answers import FormatAnswer
from zoo.core.serving.standalone.model import InputError, Model


class PictureAnswerer:
  """The model takes uint8 pixels of one size, and normalizes them itself."""

  def __init__(self, model: Model) -> None:
    self._model, self._settings = model, model.settings

  def __call__(self, path: str) -> str:
    height, width, channels = self._settings['shape']
    try:
      opened = Image.open(path.strip())
      is_16_bit = opened.format == 'PNG' and ';16' in str(opened.tile)
      image = ImageOps.exif_transpose(opened)
    except (OSError, Image.DecompressionBombError) as error:
      raise InputError(f'{path} cannot be read as a picture: {error}') from None
    # Pillow keeps the high byte of a 16-bit colour, which is right only if all 16 bits are in use.
    if image.mode.startswith(('I', 'F')) or (is_16_bit and self._settings['bit_depth'] < 16):
      raise InputError(f'{path} has more than 8 bits a value. Convert it.')
    if image.has_transparency_data and self._settings['lay_on_white']:
      image = Image.alpha_composite(Image.new('RGBA', image.size, 'white'), image.convert('RGBA'))
    image = self._Fitted(image.convert('L' if channels == 1 else 'RGB'), height, width)
    pixels = np.asarray(image).reshape(height, width, channels)
    return FormatAnswer(self._model, self._model.Run(images=pixels))

  def _Fitted(self, image: Image.Image, height: int, width: int) -> Image.Image:
    """Scales the picture, and cuts the model's size out of its middle."""
    scaling = self._settings['scaling']
    if scaling is None:
      return ImageOps.fit(image, (width, height))
    rows, columns = scaling['sides']
    if scaling['keep_aspect']:
      shorter = min(image.size)
      rows, columns = rows * image.height // shorter, columns * image.width // shorter
    top, left = (rows - height) // 2, (columns - width) // 2
    scaled = image.resize((columns, rows), Image.Resampling[scaling['resample']])
    return scaled.crop((left, top, left + width, top + height))
