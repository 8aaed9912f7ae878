"""Pictures, with labels or without, as batches."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.image import corpora, pictures


class PictureCodec(data.Codec):
  """Encodes pictures without labels. A record is pixels, the content of a file, or its name.

  A batch has uint8 [B, H, W, C] `images`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'height',
      28,
      'The height to which pictures are scaled and cropped, in pixels.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'width',
      28,
      'The width to which pictures are scaled and cropped, in pixels.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'channels',
      1,
      'The number of channels: 1 for grey, or 3 for colour.',
      validator=checks.OneOf((1, 3)),
    )
    p.Define(
      'bit_depth',
      16,
      'How many bits the values of 16-bit pictures use, such as 12 for many scanners.',
      validator=checks.OneOf(range(8, 17)),
    )
    p.Define(
      'scaling',
      None,
      'A ScaleAndCrop, which says how pictures are resized; None to scale the largest centre crop '
      'of the right shape.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'lay_on_white',
      True,
      'Lays transparent pictures on a white background. False drops the alpha channel, as '
      'Transformers does.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.shape = p.height, p.width, p.channels
    self.scaling = None if p.scaling is None else p.scaling.Instantiate()

  def ExampleSchema(self) -> schema.Schema:
    return {'pixels': data.Field(np.uint8, [math.prod(self.shape)])}

  def BatchSchema(self) -> schema.Schema:
    return {'images': data.Field(np.uint8, self.shape)}

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example]]:
    return [[self._Example(record, purpose is not data.Purpose.PREDICT)] for record in records]

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    images = np.stack([each['pixels'] for each in examples])
    return NestedMap(images=images.reshape(-1, *self.shape))

  def SampleRecords(self) -> list[data.Record]:
    noise = np.random.default_rng(0).integers(256, size=(4, *self.shape), dtype=np.uint8)
    return [data.Record((pixels,), 'sample', i) for i, pixels in enumerate(noise, 1)]

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return super()._UsualCorpus(is_table) if is_table else corpora.Folders.Params()

  def _Example(self, record: data.Record, has_label: bool) -> data.Example:
    if has_label:
      raise errors.NotSupportedError(
        'This model embeds pictures, and has no labels to train or score on. Name it as the '
        '--source of image.finetune.Classifier.'
      )
    if len(record.fields) != 1:
      raise errors.BadValueError(f'{record.place}, must give only a picture.')
    return {'pixels': self._Pixels(record)}

  def _Pixels(self, record: data.Record) -> np.ndarray:
    p = self.params
    return pictures.ToPixels(
      record.fields[0], self.shape, record.place, p.bit_depth, self.scaling, p.lay_on_white
    ).ravel()


class ImageCodec(PictureCodec):
  """Encodes pictures with labels. A record is a picture and a label; a batch adds [B] `labels`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('labels', data.LabelSet.Params(), 'The LabelSet that names the classes.')
    p.Define(
      'max_shift',
      0,
      'Augmentation: in training, shifts each picture by up to this many pixels on each axis.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'flip', False, 'Augmentation: in training, mirrors half of the pictures, left to right.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.labels = self._CreateAsset('labels', self.params.labels)

  def ExampleSchema(self) -> schema.Schema:
    return {**super().ExampleSchema(), 'label': data.Field(np.int32, [1])}

  def BatchSchema(self) -> schema.Schema:
    fields = {'labels': data.Field(np.int32)}
    if type(self).Augment is ImageCodec.Augment:  # Another may give floats, or another size.
      fields |= super().BatchSchema()
    return fields

  def Prepare(self, training: data.TrainingData) -> None:
    self.labels.Prepare(training, self._Classes)

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    batch = super().Collate(examples, rng)
    if rng is not None:
      batch.images = self.Augment(batch.images, rng)
    if 'label' in examples[0]:
      batch.labels = np.array([each['label'][0] for each in examples], np.int32)
    return batch

  def Augment(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the uint8 [B, H, W, C] pictures of a training batch, shifted and flipped.

    A shift repeats the edge. A subclass may override this, taking its randomness from `rng`.
    """
    p, count = self.params, len(images)
    down, across = rng.integers(-p.max_shift, p.max_shift, (2, count, 1), endpoint=True)
    rows = np.clip(np.arange(p.height) + down, 0, p.height - 1)
    columns = np.clip(np.arange(p.width) + across, 0, p.width - 1)
    if p.flip:
      columns = np.where(rng.random((count, 1)) < 0.5, columns[:, ::-1], columns)
    return images[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]

  def SampleRecords(self) -> list[data.Record]:
    return [
      record._replace(fields=(*record.fields, self.labels.names[i % 2]))
      for i, record in enumerate(super().SampleRecords())
    ]

  def _Classes(self, record: data.Record) -> Sequence[str]:
    return record.fields[-1:]

  def _Example(self, record: data.Record, has_label: bool) -> data.Example:
    if not has_label:
      return super()._Example(record, has_label)
    if len(record.fields) != 2:
      raise errors.BadValueError(
        f'{record.place}, must give a picture and a label, with a tab between them.'
      )
    pixels = self._Pixels(record)
    return {'pixels': pixels, 'label': [self.labels.Id(record.fields[1], record.place)]}
