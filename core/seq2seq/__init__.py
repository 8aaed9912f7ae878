"""The encoder-decoder that several families share: its model, its codec and its task."""

from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.core.seq2seq.task import Seq2SeqTask

__all__ = ['EncoderDecoder', 'Seq2SeqCodec', 'Seq2SeqTask']
