"""Calls of the file tools, and files for them to work on."""

from tests.support.model_server import call

FILES = {"type": "filesystem"}


def read(path, **options):
    return call("read_file", path=path, **options)


def write(path, content):
    return call("write_file", path=path, content=content)


def edit(path, *pairs, **options):
    return call(
        "edit_file", path=path, edits=[{"oldText": old, "newText": new} for old, new in pairs], **options
    )


def search(query, path=".", **options):
    return call("search_files_content", path=path, query=query, **options)


def plant(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
