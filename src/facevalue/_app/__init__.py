"""What the commands do, with consent and questions as callbacks, so that a program can embed it."""
