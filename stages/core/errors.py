"""The exception that the CLI reports in one line, with no traceback."""


class FinwakeError(ValueError):
    """Invalid input or a failed operation. The message names the cause and any known fix."""
