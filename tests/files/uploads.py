from demur.app.tables.reading import open_upload


def columns_of(data, most=10**5, **options):
    """As training reads them: typed by their content."""
    source = open_upload(data, (), most, options)
    block = source.whole(most)
    return source.reader.by_content(block, range(block.width), ())
