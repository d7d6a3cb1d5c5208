"""The cases. Every module here is imported, and its decorated functions are run."""
