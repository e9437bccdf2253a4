"""What the server refuses. docs/serving.md lists the same figures."""

BODY_BYTES = 16 * 2**20
ROWS = 4096
NESTING = 16
TEXT_BYTES = 100_000
PADDED_TEXT_BYTES = 4_000_000  # a request's texts times the longest of them
QUEUED_REQUESTS = 1024
QUEUED_BYTES = 256 * 2**20
