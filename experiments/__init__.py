"""The script behind each figure, by the question that it answers. See docs/contributing.md."""
