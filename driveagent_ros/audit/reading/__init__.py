"""The parts of the text reader: sentences, words, the local model and the judge."""
