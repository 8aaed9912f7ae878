"""Loading other programs' checkpoints: readers, one engine, and a table of rules for each family."""
