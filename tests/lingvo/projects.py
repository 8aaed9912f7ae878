"""Lingvo's task packages as a user's project: taken from its wheel, with only imports changed."""

import pathlib
import re
import subprocess
import sys
import zipfile

PACKAGES = ('asr', 'image', 'lm', 'mt', 'punctuator')


def Wheel(folder):
  """Downloads the wheel, which is never installed."""
  pip = [sys.executable, '-m', 'pip', 'download', '--quiet', '--no-deps', '--dest', folder]
  tags = ['--only-binary=:all:', '--python-version=3.9', '--platform=manylinux2014_x86_64']
  subprocess.run([*pip, *tags, 'lingvo==0.14.2'], check=True)
  return next(pathlib.Path(folder).glob('lingvo-*.whl'))


def WithOurImports(source):
  source = re.sub(r'\b(from|import) lingvo\.tasks\b', r'\1 ported', source)
  return re.sub(r'\b(from|import) lingvo\b', r'\1 zoo', source)


def Port(wheel, folder):
  """Writes the package `ported`."""
  with zipfile.ZipFile(wheel) as archive:
    for name in archive.namelist():
      if re.fullmatch(rf'lingvo/tasks/({"|".join(PACKAGES)})/.*\.py', name):
        path = folder / 'ported' / name.removeprefix('lingvo/tasks/')
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(WithOurImports(archive.read(name).decode()), encoding='utf-8')
  # The mt package imports this for an input that no test uses.
  (folder / 'tensorflow_probability.py').touch()
