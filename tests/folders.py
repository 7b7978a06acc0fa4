"""What a folder holds."""

import gzip

import pandas as pd


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def text_in(folder):
    """All that the folder's files say, compressed ones and tables too."""

    def text(path):
        if path.suffix == ".parquet":
            return pd.read_parquet(path).to_csv()
        return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()

    return "".join(map(text, files_in(folder)))
