"""Two builds and the changes between them in, measured moves out."""
