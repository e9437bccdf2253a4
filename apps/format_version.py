"""The version of all that Recurra stores. docs/architecture.md says what each one changed."""

FORMAT_VERSION = 2
