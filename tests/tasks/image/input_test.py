import gzip
import io
import struct
import types

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from zoo.core import data, errors
from zoo.core.data import notes
from zoo.core.graph import specs
from zoo.tasks.image import codec, corpora, idx, pictures, serving, standalone

PIXELS = np.random.default_rng(0).integers(256, size=(3, 4, 6), dtype=np.uint8)


def _Idx(array):
  return struct.pack(f'>HBB{array.ndim}I', 0, 8, array.ndim, *array.shape) + array.tobytes()


def _File(image, kind='PNG', **options):
  stream = io.BytesIO()
  image.save(stream, kind, **options)
  return stream.getvalue()


def _Records(corpus, folder):
  return list(corpus.Params().Instantiate().Records(data.Location('train', str(folder))))


def test_idx_files_plain_or_gzipped(tmp_path):
  (tmp_path / 'train-images-idx3-ubyte.gz').write_bytes(gzip.compress(_Idx(PIXELS)))
  (tmp_path / 'train-labels-idx1-ubyte').write_bytes(_Idx(np.array([7, 0, 200], np.uint8)))
  images, labels = zip(*(each.fields for each in _Records(corpora.Idx, tmp_path)), strict=True)
  np.testing.assert_array_equal(images, PIXELS)
  assert labels == ('7', '0', '200')
  (tmp_path / 'train-labels-idx1-ubyte').write_bytes(_Idx(np.zeros(2, np.uint8)))
  with pytest.raises(errors.BadValueError, match='one number for each picture'):
    _Records(corpora.Idx, tmp_path)


@pytest.mark.parametrize(
  ('name', 'content', 'cause'),
  [
    ('x', _Idx(PIXELS)[:-1], 'cut short, in item 3 of 3'),
    ('x', _Idx(PIXELS) + b'!', 'more than the 3 items'),
    ('x', gzip.compress(_Idx(PIXELS), mtime=0), r'name it \*.gz'),
    ('x.gz', _Idx(PIXELS), 'not a whole gzip'),
    ('x', b'\0\0\x08\x03' + b'\xff' * 12, 'they may have 1 to'),
    ('x', b'\0\0\x08\x02\xff\xff\xff\xff\0\0\0\0', 'items of 0 bytes'),
  ],
  ids=range(6),
)
def test_a_damaged_idx_file_is_named(tmp_path, name, content, cause):
  (tmp_path / name).write_bytes(content)
  with pytest.raises(errors.BadValueError, match=cause):
    list(idx.Read(tmp_path / name))


def test_a_picture_is_the_same_however_it_was_saved():
  grey, exif = Image.fromarray(PIXELS[0]), Image.Exif()
  exif[0x0112] = 6  # To be shown turned clockwise.
  shade = Image.merge('LA', [Image.new('L', grey.size), Image.fromarray(255 - PIXELS[0])])
  for picture in (
    PIXELS[0],
    np.dstack([PIXELS[0]] * 3),
    _File(grey),
    _File(grey.convert('RGB'), 'BMP'),
    _File(grey.convert('P'), 'GIF'),
    _File(Image.fromarray(PIXELS[0].astype(np.uint16) * 257)),
    _File(grey.rotate(90, expand=True), exif=exif),
    _File(shade),
  ):
    np.testing.assert_array_equal(pictures.ToPixels(picture, (4, 6, 1), 'x')[..., 0], PIXELS[0])


@pytest.mark.parametrize('kind', ['PNG', 'JPEG', 'TIFF'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_each_orientation_is_turned_as_pillow_does(orientation, kind):
  exif = Image.Exif()
  exif[0x0112] = orientation
  content = _File(Image.fromarray(PIXELS[0]), kind, exif=exif)
  wanted = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
  np.testing.assert_array_equal(pictures.ToPixels(content, (*wanted.shape, 1), 'x')[..., 0], wanted)


def test_an_exif_field_of_an_odd_type_does_no_harm():
  orientation, resolution = (0x0112, 3, 1, b'\6'), (0x011A, 2, 3, b'72')  # The second is text.
  fields = b''.join(struct.pack('<HHI4s', *each) for each in (orientation, resolution))
  exif = b'Exif\0\0II*\0' + struct.pack('<IH', 8, 2) + fields + bytes(4)
  content = _File(Image.fromarray(PIXELS[0]).rotate(90, expand=True), exif=exif)
  np.testing.assert_array_equal(pictures.ToPixels(content, (4, 6, 1), 'x')[..., 0], PIXELS[0])


@pytest.mark.parametrize('channels', [1, 3])
def test_12_bit_values_get_a_warning_until_their_depth_is_set(channels):
  pixels = np.dstack(PIXELS[:channels])
  content = tf.io.encode_png(pixels.astype(np.uint16) << 4).numpy()
  with notes.Collecting({}) as noted:
    np.testing.assert_array_equal(pictures.ToPixels(content, pixels.shape, 'x', 12), pixels)
    assert not noted
    np.testing.assert_array_equal(pictures.ToPixels(content, pixels.shape, 'x'), pixels >> 4)
  [(what, tally)] = noted.items()
  assert 'bit_depth:12' in what and tally.warn


@pytest.mark.skipif('.avif' not in pictures.Suffixes(), reason='This Pillow has no AVIF.')
def test_avif_is_read():
  content = _File(Image.new('RGB', (6, 4), (200, 30, 90)), 'AVIF', quality=100)
  np.testing.assert_allclose(
    pictures.ToPixels(content, (4, 6, 3), 'x')[0, 0], (200, 30, 90), atol=3
  )


def test_a_wide_picture_loses_its_sides_and_is_counted():
  with notes.Collecting({}) as noted:
    cut = pictures.ToPixels(PIXELS[0], (4, 4, 3), 'x')
  assert list(noted.values()) == [notes.Tally(1, 'x')]
  np.testing.assert_array_equal(cut, np.dstack([PIXELS[0][:, 1:5]] * 3))


@pytest.mark.parametrize(
  ('picture', 'cause'),
  [
    (PIXELS[0] / 255, 'must be uint8'),
    (b'words', 'is none of PNG'),
    ('absent.png', 'cannot read absent.png: No such file'),
    (_File(Image.fromarray(PIXELS[0]))[:60], 'cannot read the picture'),
    (b'P5 10000 10000 255 ', 'exceeds limit'),
    (_File(Image.new('F', (2, 2)), 'TIFF'), '32-bit'),
  ],
  ids=range(6),
)
def test_a_picture_that_cannot_be_used_is_named(picture, cause):
  with pytest.raises(errors.BadValueError, match=f'^here.*{cause}'):
    pictures.ToPixels(picture, (4, 6, 1), 'here')


def test_folders_pass_over_what_is_no_picture(tmp_path):
  names = 'cat/a.PNG cat/in/b.jpg cat/._a.png cat/Thumbs.db dog/.x/c.png dog/d.webp __MACOSX/e.png'
  for name in [*names.split(), 'notes.txt']:
    (tmp_path / 'train' / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / 'train' / name).write_text(name)
  assert [each.fields for each in _Records(corpora.Folders, tmp_path)] == [
    (b'cat/a.PNG', 'cat'),
    (b'cat/in/b.jpg', 'cat'),
    (b'dog/d.webp', 'dog'),
  ]
  (tmp_path / 'flat/train').mkdir(parents=True)
  (tmp_path / 'flat/train/a.png').touch()
  with pytest.raises(errors.NotFoundError, match='folders named for their classes'):
    _Records(corpora.Folders, tmp_path / 'flat')


def _Arrange(folder, names):
  for name in names.split():
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(name)


def _Listed(folder, split='train', **params):
  corpus = corpora.Folders.Params().Set(**params).Instantiate()
  location = data.Location(split, str(folder))
  records = [] if corpus.IsAbsent(location) else corpus.Records(location)
  return [f'{each.fields[1]}:{each.fields[0].decode()}' for each in records]


def test_every_class_is_read_or_noted(tmp_path):
  _Arrange(tmp_path / 'train', '_other_/a.png cat/b.JPG cat/notes.txt dog/c.HEIC loose.png')
  _Arrange(tmp_path, 'more/d.png')
  (tmp_path / 'train/empty').mkdir()
  for name, target in {'more': '../../more', 'loop': '..', 'gone.png': 'nowhere'}.items():
    (tmp_path / 'train/cat' / name).symlink_to(target)
  with notes.Collecting({}) as noted:
    assert _Listed(tmp_path) == ['_other_:_other_/a.png', 'cat:cat/b.JPG', 'cat:more/d.png']
  assert {x.place.rpartition('/')[2]: (x.count, x.warn) for x in noted.values()} == {
    'gone.png': (1, True),
    'loop': (1, True),
    'notes.txt': (1, False),
    'c.HEIC': (1, True),
    'dog': (2, True),
    'loose.png': (1, True),
  }
  _Arrange(tmp_path / 'train', 'cat/e.avif')
  assert _Listed(tmp_path, legacy_reading=True) == ['cat:cat/b.JPG']


@pytest.mark.parametrize(
  ('names', 'train', 'dev'),
  [
    ('train/a/1.png val/a/2.png', ['a:train/a/1.png'], ['a:val/a/2.png']),
    ('Training/a/1.png Valid/a/2.png', ['a:Training/a/1.png'], ['a:Valid/a/2.png']),
    ('seg_train/a/1.png seg_test/a/2.png', ['a:seg_train/a/1.png'], []),
    ('train/a/1.png val/images/2.png', ['a:train/a/1.png'], []),
    ('a/1.png test_tube/2.png test/3.png', ['a:a/1.png', 'test_tube:test_tube/2.png'], []),
    ('val/a/1.png test/a/2.png runs/x.txt', [], ['a:val/a/1.png']),
    ('a/1.png val/a/2.png', ['a:a/1.png'], ['a:val/a/2.png']),
  ],
)
def test_splits_as_people_name_them(tmp_path, names, train, dev):
  _Arrange(tmp_path, names)
  assert (_Listed(tmp_path), _Listed(tmp_path, 'dev')) == (train, dev)
  assert _Listed(tmp_path, 'dev', legacy_reading=True) == []


def test_a_batch_is_as_declared_and_an_augmentation_may_change_its_type():
  class Noisy(codec.ImageCodec):
    def Augment(self, images, rng):
      return (images + rng.random()).astype(np.float32)

  for cls, dtype in ((codec.ImageCodec, tf.uint8), (Noisy, tf.float32)):
    made = cls.Params().Instantiate()
    batch = made.Collate([{'pixels': np.zeros(784, np.uint8)}], np.random.default_rng(0))
    wanted = tf.TensorSpec([None, 28, 28, 1], dtype)
    assert specs.Signature(made.BatchSchema(), batch).images == wanted


def test_augmentation_gives_every_shift_and_mirror_and_only_in_training():
  made = codec.ImageCodec.Params().Set(height=4, width=6, max_shift=1, flip=True).Instantiate()
  examples = [{'pixels': PIXELS[0].ravel()}] * 300
  padded = np.pad(PIXELS[0], 1, 'edge')
  shifted = [padded[i : i + 4, j : j + 6] for i in range(3) for j in range(3)]
  wanted = {x.tobytes() for each in shifted for x in (each, each[:, ::-1])}
  assert {x.tobytes() for x in made.Collate(examples, np.random.default_rng(0)).images} == wanted
  assert {x.tobytes() for x in made.Collate(examples, None).images} == {PIXELS[0].tobytes()}


def test_the_litert_example_refuses_deep_colours_that_it_would_read_too_dark(tmp_path):
  colours = tf.fill([2, 2, 3], tf.constant(0xF00, tf.uint16))
  (tmp_path / 'a.png').write_bytes(tf.io.encode_png(colours).numpy())

  def Answer(bit_depth):
    p = codec.PictureCodec.Params().Set(height=1, width=1, channels=3, bit_depth=bit_depth)
    model = types.SimpleNamespace(
      settings=serving.ForLiteRt(p.Instantiate(), dict, []).settings,
      Run=lambda images: {'embeddings': images.ravel()},
    )
    return standalone.PictureAnswerer(model)(str(tmp_path / 'a.png'))

  assert Answer(16) == '15 15 15'
  with pytest.raises(standalone.InputError, match='more than 8 bits'):
    Answer(12)
