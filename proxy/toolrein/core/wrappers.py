"""The blocks of text that coding agents add to a user's message, such as `<system-reminder>`."""

import re

WRAPPER_TAGS = (
    # Claude Code, and opencode for the first
    "system-reminder",
    "task-notification",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "bash-stdout",
    "bash-stderr",
    "ide_opened_file",
    "ide_selection",
    # Codex
    "environment_context",
    "codex_internal_context",
    "recommended_plugins",
    "skill",
    "subagent_notification",
    "turn_aborted",
    "user_shell_command",
    # Gemini CLI
    "session_context",
    "hook_context",
    "state_snapshot",
)
# A block opens a line or follows another. In the middle of a sentence, a tag is the user's own word.
_OPENING = re.compile(
    rf"(?<![^\n>])(?:<({'|'.join(WRAPPER_TAGS)})(?: [^<>\n]*)?>|# AGENTS\.md instructions\b)"
)


def without_wrappers(text: str) -> str | None:
    """The rest of the text, which is the same wherever the blocks stood. None if they were all of it."""
    if "<" not in text:  # every block has a closing tag, and this is far quicker than the search
        return text
    pieces, start = [], 0
    while opening := _OPENING.search(text, start):
        closing = f"</{opening[1] or 'INSTRUCTIONS'}>"
        end = text.find(closing, opening.end())
        if end < 0:
            break
        pieces.append(text[start : opening.start()].removesuffix("\n"))
        start = end + len(closing)
    if not pieces:
        return text
    return "\n".join(piece.lstrip("\n") for piece in (*pieces, text[start:]) if piece.strip()) or None
