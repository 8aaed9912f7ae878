import gzip
import io
import struct

import numpy as np
import pytest
from PIL import Image

from zoo.core import data, errors
from zoo.tasks.image import codec, corpora, idx, pictures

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


def test_a_wide_picture_loses_its_sides():
  cut = pictures.ToPixels(PIXELS[0], (4, 4, 3), 'x')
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


def test_augmentation_gives_every_shift_and_mirror_and_only_in_training():
  made = codec.ImageCodec.Params().Set(height=4, width=6, max_shift=1, flip=True).Instantiate()
  examples = [{'pixels': PIXELS[0].ravel()}] * 300
  padded = np.pad(PIXELS[0], 1, 'edge')
  shifted = [padded[i : i + 4, j : j + 6] for i in range(3) for j in range(3)]
  wanted = {x.tobytes() for each in shifted for x in (each, each[:, ::-1])}
  assert {x.tobytes() for x in made.Collate(examples, np.random.default_rng(0)).images} == wanted
  assert {x.tobytes() for x in made.Collate(examples, None).images} == {PIXELS[0].tobytes()}
