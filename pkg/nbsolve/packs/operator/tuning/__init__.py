"""`tune`, outside the sandbox. Nothing here imports torch."""
