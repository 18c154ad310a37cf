"""The nearhop command, as pip installs it and as `python -m nearhop`."""

import os
import signal
import sys

from . import _core


def _restore_signals() -> None:
    """Lets Ctrl-C and a broken pipe end the process, as they end the native command."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def main() -> int:
    _restore_signals()
    return _core.run_command([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
