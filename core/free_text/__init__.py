"""Free text: its terms, the scores that they give a row, and whether its words are known."""
