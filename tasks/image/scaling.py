"""Bringing a picture to a model's size as the image processors of Transformers do."""

from typing import Self

from PIL import Image

from zoo.core import errors, hyperparams
from zoo.core.config import checks

FILTERS = tuple(each.name for each in Image.Resampling)
_MOST_PIXELS = 1 << 26


class ScaleAndCrop(hyperparams.Configurable):
  """Scales a whole picture, and then cuts the model's size out of its middle."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'keep_aspect', True, "Keeps the picture's aspect ratio. False stretches each side by itself."
    )
    p.Define(
      'crop_fraction',
      1.0,
      "The fraction of each side that the centre crop keeps: with keep_aspect, of the picture's "
      'shorter side.',
      validator=checks.ABOVE_ZERO_TO_ONE,
      fixed=True,
    )
    p.Define(
      'resample',
      'BICUBIC',
      "The name of Pillow's resampling filter.",
      validator=checks.OneOf(FILTERS),
    )
    return p

  def Sides(self, height: int, width: int) -> tuple[int, int]:
    """The height and width before the crop. With `keep_aspect`, both are the shorter side's."""
    p = self.params
    sides = round(height / p.crop_fraction), round(width / p.crop_fraction)
    return (max(sides), max(sides)) if p.keep_aspect else sides

  def __call__(self, image: Image.Image, height: int, width: int, place: str) -> Image.Image:
    """Returns the picture at that size. `place` is where it came from, for a message."""
    p, (rows, columns) = self.params, self.Sides(height, width)
    if p.keep_aspect:
      shorter = min(image.size)
      rows, columns = rows * image.height // shorter, columns * image.width // shorter
    if rows * columns > _MOST_PIXELS:
      raise errors.BadValueError(
        f'{place}, is {image.width:,} by {image.height:,} pixels, which is too narrow to scale. '
        'Crop it, or remove it.'
      )
    top, left = (rows - height) // 2, (columns - width) // 2
    scaled = image.resize((columns, rows), Image.Resampling[p.resample])
    return scaled.crop((left, top, left + width, top + height))
