"""What an export and the server refuse. docs/serving.md lists the same figures."""

from recurra.apps.formats.text.limits import MOST_TEXT_BYTES

# In an export itself, and so through every interface, beside those in `formats/text_limits.py`.
EXPORT_TAGGED_BYTES = 1_000_000  # a tagger's answer is many times as large as its text
EXPORT_BATCH_BYTES = MOST_TEXT_BYTES
EXPORT_ROWS = 100_000
ANSWER_VALUES = 4_000_000  # in one output, padding included

# What a model works on at a time.
BATCH_ROWS = 256
BATCH_BYTES = 16_384  # counting padding

# In the server.
BODY_BYTES = 16 * 2**20
ROWS = 4096
NESTING = 16
TEXT_BYTES = 100_000
PADDED_TEXT_BYTES = 4_000_000  # a request's texts times the longest of them
QUEUED_REQUESTS = 1024
QUEUED_BYTES = 256 * 2**20
