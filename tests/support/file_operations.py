"""Stepping in before each file operation that Python makes. It cannot be undone, so use a child process."""

import os
import sys
from functools import wraps

_OPERATIONS = {
    **{f"os.{name}": name for name in ("link", "mkdir", "remove", "rename", "rmdir", "symlink")},
    **dict.fromkeys(("os.listdir", "os.scandir"), "list"),
}


def before_file_operations(step_in):
    """Calls it with the operation's name and its first path, if it has one. What it raises, that raises."""

    def on_event(event, arguments):
        if event == "open" and not isinstance(arguments[0], int):
            step_in("write" if arguments[2] & (os.O_WRONLY | os.O_RDWR) else "read", arguments[0])
        elif event in _OPERATIONS:
            step_in(_OPERATIONS[event], arguments[0])

    sys.addaudithook(on_event)
    before_calls(os, "fsync", lambda: step_in("fsync", None))


def before_calls(owner, name, step_in):
    """For operations of which Python tells no audit hook."""
    call = getattr(owner, name)

    @wraps(call)
    def preceded(*arguments, **options):
        step_in()
        return call(*arguments, **options)

    setattr(owner, name, preceded)
