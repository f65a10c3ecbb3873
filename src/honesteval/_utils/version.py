"""The release, apart from the package so that its modules can read it."""

VERSION = "0.1.0"
