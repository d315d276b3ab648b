"""What a process can do for a corpus in a bucket, before it knows what it is to read there."""

from melmill.audio.containers import remote


def warm_up() -> None:
    remote.connect()
    import pyarrow.compute
    import pyarrow.parquet  # noqa: F401
