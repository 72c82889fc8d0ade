"""One small document model, and its terminal, Markdown and HTML renderers."""
