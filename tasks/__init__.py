"""One folder for each model family. Families do not import each other."""
