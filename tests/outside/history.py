"""What clients and workers saw: a line of words for each sighting, in a file for each process."""

import os


class Writer:
    """Writes each line at once, since its process may be killed before the next."""

    def __init__(self, path):
        self.fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def __call__(self, *words):
        os.write(self.fd, (" ".join(map(str, words)) + "\n").encode())


class Reader:
    def __init__(self, folder):
        self.folder = folder
        self.offsets = {}

    def new_lines(self):
        """Each file's lines come in order, but there is no order between files."""
        for path in sorted(self.folder.glob("*.history")):
            with open(path, "rb") as file:
                file.seek(self.offsets.get(path, 0))
                text = file.read()
            whole = text[: text.rfind(b"\n") + 1]
            self.offsets[path] = self.offsets.get(path, 0) + len(whole)
            yield from whole.decode().splitlines()
