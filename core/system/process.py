"""Settings of the whole process. The trainer makes them; importing `zoo` never does.

Nothing here imports TensorFlow at the top, since most of it must happen before that. A setting in
the user's own environment always wins.
"""

import contextlib
import ctypes
import functools
import gc
import mmap
import os
import pathlib
import platform
import re
import resource
import sys
import tempfile
from collections.abc import Iterator
from typing import TextIO

__all__ = ['Tune', 'UseOneThreadAnOp']

_FEW_CORES, _MOST_LANES = 4, 8
_NVIDIA_DRIVERS = ('/proc/driver/nvidia/version', '/usr/lib/wsl/lib/libcuda.so.1')
_FENCE_BYTES = 1 << 26
_VECTOR_FLAGS = {'avx512f': 'AVX-512', 'avx2': 'AVX2'}
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

_unsilenced: list[TextIO] = []


def NumCores() -> int:
  return len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1


def NumLanes() -> int:
  """How many batches to run side by side, which beats sharing out each op."""
  return LanesFor(NumCores())


def LanesFor(cores: int) -> int:
  """One for each core, until a lane's fixed cost outweighs its rows: see benchmarks/lanes.py."""
  return min(cores, _MOST_LANES)


def HasNvidiaDriver() -> bool:
  """`./run` asks the same."""
  return any(map(os.path.exists, _NVIDIA_DRIVERS))


def Processor() -> str:
  """Its name and its widest vector instructions, for the record of a timing."""
  name = re.search(r'model name\s*: (.*)', _CpuInfo())
  widest = [text for flag, text in _VECTOR_FLAGS.items() if flag in _CpuInfo().split()][:1]
  return ' with '.join([name[1] if name else platform.machine(), *widest])


@functools.cache
def HasNativeBfloat16() -> bool:
  """Whether the processor multiplies bfloat16 itself."""
  return bool(re.search(r'\b(avx512_bf16|amx_bf16|bf16)\b', _CpuInfo()))


@functools.cache
def _CpuInfo() -> str:
  path = pathlib.Path('/proc/cpuinfo')
  return path.read_text() if path.exists() else ''


def Tune() -> None:
  """Makes TensorFlow fast and quiet on a CPU. Call it before importing TensorFlow."""
  os.environ.setdefault('TF_CPP_MIN_LOG_LEVEL', '3')
  if platform.machine() == 'x86_64':
    os.environ.setdefault('TF_ENABLE_ONEDNN_OPTS', '1')
  if not HasNvidiaDriver():
    KeepFreedMemory()


def UseOneThreadAnOp() -> None:
  """Gives each op one thread on a CPU with 2 to 8 cores, where batches run side by side.

  It has no effect after TensorFlow's first op.
  """
  if 1 < NumCores() <= _MOST_LANES:  # Further cores have no lane, and can only share ops.
    SetThreadsPerOp(1)


def SetThreadsPerOp(count: int) -> None:
  """Sizes the one pool of threads that all ops share. It has no effect after the first op."""
  import tensorflow as tf

  if 'TF_NUM_INTRAOP_THREADS' not in os.environ:
    with contextlib.suppress(RuntimeError):
      tf.config.threading.set_intra_op_parallelism_threads(count)


def KeepFreedMemory() -> None:
  """Stops glibc handing memory back after each step, only to fault it in again at the next."""
  tuned_by_user = any(name.startswith(('MALLOC_', 'GLIBC_TUNABLES')) for name in os.environ)
  if platform.libc_ver()[0] == 'glibc' and not tuned_by_user:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
    if NumCores() <= _FEW_CORES:  # Many threads would queue for the one arena.
      mallopt(_M_ARENA_MAX, 1)
      _ReserveHugePages()


@functools.cache
def _ReserveHugePages() -> None:
  """Grows the heap by address space that the kernel backs, once it is used, with huge pages."""
  libc = ctypes.CDLL(None)
  libc.malloc.restype = ctypes.c_void_p
  size = ctypes.c_size_t(os.sysconf('SC_PHYS_PAGES') * mmap.PAGESIZE // 4)
  is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
  if not is_limited and (address := libc.malloc(size)):
    libc.madvise(ctypes.c_void_p(address - address % mmap.PAGESIZE), size, mmap.MADV_HUGEPAGE)
    libc.malloc(_FENCE_BYTES)  # Never used or freed. It stops a trim from cutting the space off.
    libc.free(ctypes.c_void_p(address))


@contextlib.contextmanager
def Silenced() -> Iterator[None]:
  """Holds back what native code writes to standard error, and shows it only after a failure."""
  sys.stderr.flush()
  original = os.dup(2)
  with tempfile.TemporaryFile() as held, open(original, 'w', 1, errors='replace') as stream:
    os.dup2(held.fileno(), 2)
    _unsilenced.append(stream)
    try:
      yield
    except BaseException:
      held.seek(0)
      os.write(original, held.read())
      raise
    finally:
      _unsilenced.pop()
      os.dup2(original, 2)


def StandardError() -> TextIO:
  """Where our own messages go, even within `Silenced`."""
  return _unsilenced[0] if _unsilenced and sys.stderr is sys.__stderr__ else sys.stderr


@contextlib.contextmanager
def WithoutCollecting() -> Iterator[None]:
  """Pauses the garbage collector, which would scan a growing graph or module again and again."""
  was_on = gc.isenabled()
  gc.disable()
  try:
    yield
  finally:
    if was_on:
      gc.enable()
