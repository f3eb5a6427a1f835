"""Watches a swarmctl that is still running: on a pseudo-terminal, or through files."""

import io
import subprocess
import tempfile

import pexpect

from tests.support.swarm import wait_for


class Terminal(pexpect.spawn):
    """`screen` is all that the terminal has been sent."""

    def __init__(self, swarm, *args, under=(), **env):
        program, *words = *under, *swarm.command(*args)
        env = {**swarm.env, "TERM": "xterm", "NO_COLOR": "1", **env}
        super().__init__(
            program, words, cwd=swarm.dir, env=env, encoding="utf-8", timeout=30, dimensions=(40, 120)
        )
        self.logfile_read = io.StringIO()
        self.delaybeforesend = None

    @property
    def screen(self):
        return self.logfile_read.getvalue().replace("\r\n", "\n")

    def reply(self, prompt, text):
        self.expect_exact(prompt)
        self.sendline(text)

    def finish(self):
        self.expect(pexpect.EOF)
        return self.wait()


class Piped:
    def __init__(self, swarm, *args):
        self.log = tempfile.NamedTemporaryFile("a+")
        self.process = swarm.spawn(*args, stdout=subprocess.PIPE, stderr=self.log)

    @property
    def progress(self):
        with open(self.log.name, errors="replace") as log:
            return log.read()

    def expect(self, text, times=1):
        wait_for(lambda: self.progress.count(text) >= times, 30, f"{text!r} on stderr")

    def finish(self):
        """Gives (exit status, stdout)."""
        out, _ = self.process.communicate(timeout=60)
        return self.process.returncode, out
