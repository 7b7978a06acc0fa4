"""Where each wire format carries a file. Bytes anywhere else, as inside a text, do not count."""

import base64

from providers.formats import Chat, Converse, Gemini, Messages, Ollama, Responses


def _parts(messages, key="content"):
    return [part for each in messages if isinstance(each.get(key), list) for part in each[key]]


def _in_url(url):
    head, _, data = url.partition(";base64,")
    return head.removeprefix("data:"), data


def _encoded(form, body):
    if form is Chat:
        for part in _parts(body["messages"]):
            if part["type"] == "image_url":
                yield _in_url(part["image_url"]["url"])
            elif part["type"] == "file" and part["file"]["filename"]:
                yield _in_url(part["file"]["file_data"])
    elif form is Responses:
        for part in _parts(body["input"]):
            if part["type"] == "input_image":
                yield _in_url(part["image_url"])
            elif part["type"] == "input_file" and part["filename"]:
                yield _in_url(part["file_data"])
    elif form is Messages:
        for part in _parts(body["messages"]):
            if "source" in part and (part["type"] == "image") == ("image" in part["source"]["media_type"]):
                yield part["source"]["media_type"], part["source"]["data"]
    elif form is Converse:
        for part in _parts(body["messages"]):
            for key, family in (("image", "image"), ("document", "application")):
                if key in part:
                    yield f"{family}/{part[key]['format']}", part[key]["source"]["bytes"]
    elif form is Gemini:
        for part in _parts(body["contents"], "parts"):
            if "inline_data" in part:
                yield part["inline_data"]["mime_type"], part["inline_data"]["data"]
    elif form is Ollama:
        # It is told no type, and reads whatever it gets as an image.
        yield from (("image/png", data) for data in _parts(body["messages"], "images"))


def files_in(form, body):
    """List the media type and the bytes of each file in a request."""
    return [(media_type, base64.b64decode(data)) for media_type, data in _encoded(form, body)]
