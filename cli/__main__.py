"""Where the process starts."""

import signal


def run() -> None:
    # Before and after a command there is nothing to tidy up, so Ctrl-C just ends the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from .entry import main

    main(prog_name="runlake")


if __name__ == "__main__":
    run()
