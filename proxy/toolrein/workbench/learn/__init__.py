"""`toolrein learn`: a first draft of least-privilege rules, from tool definitions and recorded calls."""

from toolrein.workbench.learn.draft import save_draft, write_draft

__all__ = ["save_draft", "write_draft"]
