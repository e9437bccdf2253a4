"""Keeps large bodies and replies from holding up the server's other requests."""

import asyncio
import pickle
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

from recurra.apps.errors import UserError
from recurra.apps.server.protocol import Fields, PredictRequest, decode_request, encode_reply
from recurra.apps.serving.arrays import Arrays

# Up to these sizes, the work takes a few milliseconds.
INLINE_BODY_BYTES = 2**16
INLINE_REPLY_VALUES = 2**14
# The JSON parser keeps Python's lock until it is done, so a thread is no help with a larger body.
THREADED_BODY_BYTES = 2**19
GZIP_WINDOW = 16 + zlib.MAX_WBITS  # how zlib is told to expect gzip's header

# One at a time bounds the memory.
_own_process = ThreadPoolExecutor(1, "large bodies")
_own_thread = ThreadPoolExecutor(1, "bodies and replies")


async def gunzipped(body: bytes, most_bytes: int) -> bytes:
    """At most `most_bytes` of what a gzip body holds."""
    return await asyncio.get_running_loop().run_in_executor(_own_thread, _gunzip, body, most_bytes)


def _gunzip(body: bytes, most_bytes: int) -> bytes:
    stream = zlib.decompressobj(GZIP_WINDOW)
    try:
        unpacked = stream.decompress(body, most_bytes)
    except zlib.error as error:
        raise UserError(f"The body is not gzip: {error}") from None
    if len(unpacked) < most_bytes and (stream.unused_data or not stream.eof):
        raise UserError("Expected the body to be one whole gzip stream.")
    return unpacked


async def decoded(body: bytes, signatures: dict[str, Fields]) -> PredictRequest:
    if len(body) <= INLINE_BODY_BYTES:
        return decode_request(body, signatures)
    loop = asyncio.get_running_loop()
    if len(body) <= THREADED_BODY_BYTES:
        return await loop.run_in_executor(_own_thread, decode_request, body, signatures)
    return await loop.run_in_executor(_own_process, _decode_elsewhere, body, signatures)


async def encoded(outputs: Arrays, by_row: bool) -> bytes:
    if sum(array.size for array in outputs.values()) <= INLINE_REPLY_VALUES:
        return encode_reply(outputs, by_row)
    return await asyncio.get_running_loop().run_in_executor(_own_thread, encode_reply, outputs, by_row)


def _decode_elsewhere(body: bytes, signatures: dict[str, Fields]) -> PredictRequest:
    command = [sys.executable, "-P", "-m", __name__]
    # In its own session, so that Ctrl-C lets it finish with the other requests in progress.
    done = subprocess.run(
        command,
        input=pickle.dumps((body, signatures)),
        stdout=subprocess.PIPE,
        check=True,
        start_new_session=True,
    )
    result = pickle.loads(done.stdout)
    if isinstance(result, UserError):
        raise result
    return result


if __name__ == "__main__":
    import gc

    gc.disable()  # Parsing makes millions of lists, and no cycles.
    try:
        sys.stdout.buffer.write(pickle.dumps(decode_request(*pickle.load(sys.stdin.buffer))))
    except UserError as error:
        sys.stdout.buffer.write(pickle.dumps(error))
