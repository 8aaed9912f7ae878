"""Checks that whisper-tiny subtitles an hour of speech in the memory of six minutes.

python benchmarks/long_recording.py AN4

AN4 is a checkout of cmusphinx/an4, whose test recordings last six minutes in all.
"""

import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
import soundfile

_RATE = 16000
_COMMAND = (sys.executable, '-m', 'zoo.trainer', '--model=asr.pretrained.WhisperTiny')


def Main(an4: pathlib.Path, folder: pathlib.Path) -> None:
  names = (an4 / 'etc/an4_test.fileids').read_text().split()
  speech = np.concatenate([soundfile.read(an4 / f'wav/{x}.wav', dtype='int16')[0] for x in names])
  talk, listed, subtitles = (folder / name for name in ('talk.flac', 'names.txt', 'talk.srt'))
  listed.write_text(str(talk))
  flags = '--mode=predict', '--timestamps', f'--input={listed}', f'--output={subtitles}'
  for copies in (1, 10):
    soundfile.write(talk, np.tile(speech, copies), _RATE)
    # A stored graph would spare the second run the memory of tracing.
    child = subprocess.Popen([*_COMMAND, *flags], env=os.environ | {'ZOO_STORE_GRAPHS': '0'})
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
      sys.exit(child.returncode)
    minutes, cues = copies * len(speech) / _RATE / 60, subtitles.read_text().count(' --> ')
    print(f'{minutes:.0f} minutes, {cues:,} cues: {usage.ru_maxrss / 2**10:,.0f} MB', flush=True)


if __name__ == '__main__':
  with tempfile.TemporaryDirectory() as name:
    Main(pathlib.Path(sys.argv[1]), pathlib.Path(name))
