"""The results that people read and correct: the table, the page and the heat maps. No torch."""
