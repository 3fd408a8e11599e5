"""Decodes Parquet for the library with pyarrow, as its plug-in does for the program."""

from ._messages import InputError


def open_stream(descriptor: int, leaves: list[int], batch_rows: int, threads: int, stream: int) -> int | str:
    """Fills the ArrowArrayStream at the address `stream`. Returns the count of rows, or why the file cannot be read."""
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile
    except ImportError as error:
        raise InputError("Reading Parquet takes Apache Arrow's library. Install it: pip install pyarrow") from error
    try:
        file = ParquetFile(
            pa.OSFile(f"/dev/fd/{descriptor}"),
            buffer_size=1 << 14,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        schema, batches = file.schema_arrow, ()
        if leaves:
            # Names would not do, since "a.b" also picks a part of the record "a".
            schema = file.reader.read_row_groups([], leaves).schema
            batches = file.reader.iter_batches(batch_rows, range(file.num_row_groups), leaves, threads > 1)
        pa.RecordBatchReader.from_batches(schema, batches)._export_to_c(stream)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        return str(error)
    return int(file.metadata.num_rows)
