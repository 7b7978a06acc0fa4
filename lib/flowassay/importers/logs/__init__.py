"""The logs of other tools. Each reader has `read(file)`, and `files_in(folder)` if it takes folders."""
