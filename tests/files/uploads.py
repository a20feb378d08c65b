"""Read a file's bytes as the columns that training would see."""

from demur.app.tables.reading import open_upload


def columns_of(data, max_rows=10**5, **options):
    """Return every column of a file, typed by its content, as training reads it."""
    source = open_upload(data, (), max_rows, options)
    block = source.whole(max_rows)
    return source.reader.by_content(block, range(block.width), ())
