"""Pictures of clothing: Fashion-MNIST (Xiao et al., 2017). Dev is held out of Train."""

from zoo import model_registry
from zoo.core import data, hyperparams
from zoo.image import folders, mnist
from zoo.tasks.image import corpora

_BASE_URL = 'http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/'
_SHA256 = {
  'train-images-idx3-ubyte.gz': '3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84',
  'train-labels-idx1-ubyte.gz': 'a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845',
  't10k-images-idx3-ubyte.gz': '346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073',
  't10k-labels-idx1-ubyte.gz': '67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5',
}


@model_registry.RegisterSingleTaskModel
class LeNet5(mnist.LeNet5):
  """LeNet on Fashion-MNIST's ten kinds of clothing."""

  LABELS = [
    'T-shirt/top',
    'Trouser',
    'Pullover',
    'Dress',
    'Coat',
    'Sandal',
    'Shirt',
    'Sneaker',
    'Bag',
    'Ankle boot',
  ]
  MAX_SHIFT = 1
  FLIP = True

  def _Corpus(self) -> hyperparams.Params:
    download = data.Download.Params().Set(
      name='fashion_mnist', base_url=_BASE_URL, sha256=dict(_SHA256)
    )
    return corpora.Idx.Params().Set(download=download)


@model_registry.RegisterSingleTaskModel
class VitTiny(folders.VitTiny, LeNet5):
  """A Vision Transformer of 4 layers of width 64 on Fashion-MNIST."""

  PATCH_SIZE = 7
