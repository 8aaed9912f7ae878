"""Handwritten digits: MNIST (LeCun et al., 1998). Dev is held out of Train."""

from zoo import model_registry
from zoo.core import data, hyperparams
from zoo.image import folders
from zoo.tasks.image import corpora

_BASE_URL = 'https://storage.googleapis.com/cvdf-datasets/mnist/'
_SHA256 = {
  'train-images-idx3-ubyte.gz': '440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609',
  'train-labels-idx1-ubyte.gz': '3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c',
  't10k-images-idx3-ubyte.gz': '8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6',
  't10k-labels-idx1-ubyte.gz': 'f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6',
}


@model_registry.RegisterSingleTaskModel
class LeNet5(folders.LeNet5):
  """LeNet on MNIST's handwritten digits: 20 and 50 filters, and 300 hidden units."""

  SIZE = 28
  CHANNELS = 1
  LABELS = list('0123456789')
  FLIP = False
  EPOCHS = 8

  def Dev(self) -> hyperparams.Params:
    return self._Input('train')

  def Test(self) -> hyperparams.Params:
    return self._Input('t10k')

  def _Corpus(self) -> hyperparams.Params:
    download = data.Download.Params().Set(name='mnist', base_url=_BASE_URL, sha256=dict(_SHA256))
    return corpora.Idx.Params().Set(download=download)
