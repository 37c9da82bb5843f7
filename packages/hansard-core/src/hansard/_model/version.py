"""The release number, shared by all five packages."""

__version__ = "0.2.0"
