"""The release, apart from the package's front door, which imports everything."""

__version__ = "0.1.0"
