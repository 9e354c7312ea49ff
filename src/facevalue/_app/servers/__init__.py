"""The servers that hosts run: their answers, contacting them, and protecting them."""
