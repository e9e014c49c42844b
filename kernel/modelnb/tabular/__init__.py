"""Tables as people and spreadsheets save them: their text, their numbers and their dates."""
