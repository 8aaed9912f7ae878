"""What the configs of Hugging Face Transformers call things, in every family."""

ACTIVATIONS = {
  'gelu': 'GELU',
  'gelu_new': 'GELU_APPROXIMATE',
  'gelu_pytorch_tanh': 'GELU_APPROXIMATE',
  'relu': 'RELU',
  'silu': 'SWISH',
  'swish': 'SWISH',
}
# The way back, to the first of their names.
THEIR_ACTIVATIONS = {ours: theirs for theirs, ours in reversed(ACTIVATIONS.items())}
