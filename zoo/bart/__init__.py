"""BART, which summarizes, and the Marian translators of OPUS-MT."""
