"""Runs a program on a terminal. After `--` come each prompt to wait for, and its answer."""

import contextlib
import os
import pty
import sys
import time

split = sys.argv.index("--")
command, script = sys.argv[1:split], sys.argv[split + 1 :]
child, terminal = pty.fork()
if child == 0:
    os.execve(command[0], command, os.environ | {"TERM": "xterm"})
unanswered = ""
# Reading fails once the program has ended.
with contextlib.suppress(OSError):
    while text := os.read(terminal, 4096).decode(errors="replace"):
        print(text, end="")
        unanswered += text
        if script and unanswered.endswith(script[0] + " "):
            # A prompt for a secret is shown before the echo is switched off.
            time.sleep(1)
            os.write(terminal, script[1].encode() + b"\n")
            script, unanswered = script[2:], ""
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) or len(script))
