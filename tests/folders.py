"""What a folder holds."""


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())
