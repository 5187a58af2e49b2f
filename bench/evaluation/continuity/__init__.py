"""One evolving project, carried over many small context windows by nothing but history and notes."""
