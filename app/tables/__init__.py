"""Tables in files, as people and spreadsheets save them: the one reader, and safe writing."""
