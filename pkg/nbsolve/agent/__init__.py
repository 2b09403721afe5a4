"""One task being worked on: its budget, its prompts, and the loop that talks to the model."""
