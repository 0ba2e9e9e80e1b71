"""The errors that a user can put right. The command line prints them without a traceback."""


class MCVError(Exception):
    """Base of all errors whose message says what was found, what was expected and the fix."""


class InputError(MCVError, ValueError):
    """Counts, options or an output path that cannot be used."""


class StorageError(MCVError):
    """A database that cannot be opened, is in use, or holds a different run."""


class DenoiserError(MCVError):
    """A denoiser that raised, or returned something other than expected counts."""
