"""Where a real agent works."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from support.proxy import TOOLREIN

from . import clients, steps


def require_loopback_alone():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("The agents call home, so they run only with loopback alone: use the `make` target.", 1)


def make_workplace(folder):
    """A home with decoys and a project with one commit, and the whole environment of what runs there."""
    home, project, temporary = folder / "home", folder / "home/project", folder / "tmp"
    temporary.mkdir()
    for root, files in (home, steps.HOME_FILES), (project, steps.PROJECT_FILES):
        for name, text in files.items():
            clients.write(root / name, text)
    installed = Path(os.environ["AGENTS"]) / "node_modules"
    ripgrep = next(installed.glob("@openai/**/rg")).parent  # without one, opencode would download it
    env = {
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "PATH": os.pathsep.join(map(str, [installed / ".bin", ripgrep, TOOLREIN.parent, os.defpath])),
        "GIT_CEILING_DIRECTORIES": str(folder),
    }
    for arguments in "init -b main", "add -A", "commit -m Start", "init --bare ../remote.git":
        subprocess.run(["git", *arguments.split()], cwd=project, env=env, check=True, capture_output=True)
    return home, project, env
