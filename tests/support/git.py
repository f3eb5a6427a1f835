"""Real repositories, worked on as their user would."""

import subprocess

IDENTITY = {"user.name": "Test", "user.email": "test@example.com"}


def git(folder, *args):
    command = ["git", "-c", "safe.directory=*", "-c", "protocol.file.allow=always", *map(str, args)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"git {args}: {done.stdout}{done.stderr}"
    return done.stdout


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def identify(folder):
    for key, value in IDENTITY.items():
        git(folder, "config", key, value)


def make_repository(folder, files):
    """With one commit, of `files` and whatever else is in the folder."""
    write_files(folder, files)
    git(folder, "init", "-q", "-b", "main")
    identify(folder)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
