"""What a task answers outside Python: signatures, and text operations within a graph."""
