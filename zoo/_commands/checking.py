"""`--mode=check_devices`."""

import zoo
from zoo import model_registry
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.system import process, progress
from zoo.core.testing import device_check, models
from zoo.core.training import cluster, devices

FAMILIES = {
  'lm': 'lm.text.LlamaTiny',
  'mt': 'mt.parallel.TransformerTiny',
  't5': 't5.span_corruption.T5Tiny',
  'bart': 'bart.finetune.OpusMt',
  'bert': 'bert.pretrain.BertTiny',
  'image': 'image.folders.LeNet5',
  'asr': 'asr.manifest.ConformerTiny',
}


def CheckDevices(request: Request) -> int:
  if request.model or request.logdir:
    raise errors.BadValueError('--mode=check_devices has its own models, and no logdir.')
  with process.Silenced():
    workers = cluster.Connect(devices.Bind(request.DevicesOfFlags()))
  progress.Print(
    f'paramzoo {zoo.__version__}',
    *device_check.Versions(),
    f'Devices: {", ".join(map(devices.Title, workers.devices))}',
  )
  why = '' if request.DevicesOfFlags() else devices.WhyNoGpu()
  if not devices.HasGpu():
    progress.Print(why or 'No GPU is in use, so this checks only the CPU.')
  tiny = {name: models.Shrunk(model_registry.GetClass(key)) for name, key in FAMILIES.items()}
  failed = ['finding the GPU'] if why else []
  for name, passed, detail in device_check.Findings(tiny, workers):
    progress.Print(f'{name:16} {"ok" if passed else "FAILED":7} {detail}')
    failed += [] if passed else [name]
  if workers.num_replicas == 1:
    progress.Print('Sharding was not checked, since it needs two devices, such as CPU:0,CPU:1.')
  progress.Print(f'Failed: {", ".join(failed)}.' if failed else 'Every check passed.')
  return int(bool(failed))
