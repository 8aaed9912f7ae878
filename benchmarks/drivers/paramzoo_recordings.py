"""Lists AN4's test recordings for the drivers, and joins them into one of six minutes.

paramzoo_recordings.py FOLDER DATA
"""

import json
import pathlib
import sys

import numpy as np
import soundfile


def Main(folder: pathlib.Path, an4: pathlib.Path) -> None:
  names = (an4 / 'etc/an4_test.fileids').read_text().split()
  paths = [str(an4.absolute() / f'wav/{name}.wav') for name in names]
  (folder / 'recordings.json').write_text(json.dumps(paths))
  joined = np.concatenate([soundfile.read(path, dtype='int16')[0] for path in paths])
  soundfile.write(folder / 'long.wav', joined, 16000)


if __name__ == '__main__':
  Main(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2], 'an4'))
