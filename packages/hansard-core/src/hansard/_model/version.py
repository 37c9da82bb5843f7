"""The release number, shared by all five packages."""

__version__ = "0.1.0"
