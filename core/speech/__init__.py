"""The layers of speech models: padded convolutions, norms over time, SpecAugment, the Conformer."""
