"""The public functions and types. Arguments are validated here, once."""
