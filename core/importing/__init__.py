"""Loading other programs' checkpoints: readers, one engine, and each family's rules."""
