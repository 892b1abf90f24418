"""The one exception that commands print without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the file, row, column or key, and the remedy."""
