"""The Python function behind each command: files and a knowledge base in, results out."""
