"""The errors that a user can put right. The command line prints them without a traceback."""


class MCVError(Exception):
    """Base of all errors whose message says what was found, what was expected and the fix."""


class InputError(MCVError, ValueError):
    """Counts, options or an output path that cannot be used."""


class StorageError(MCVError):
    """A database that cannot be opened, is in use, or holds a different run."""


class DenoiserError(MCVError):
    """A denoiser that raised, or returned something other than expected counts."""


def is_interrupt(error: BaseException | None) -> bool:
    """Whether an error is Ctrl-C, or arose from it: compiled code turns it into other errors."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def failure_reason(error: DenoiserError | MemoryError) -> str:
    """What to store with a trial that failed. Ctrl-C in disguise is raised as itself instead."""
    if is_interrupt(error):
        raise KeyboardInterrupt from None
    return str(error) or "ran out of memory"
