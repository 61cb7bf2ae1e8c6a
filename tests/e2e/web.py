"""Calls a server's JSON routes, and checks every answer against its own OpenAPI description."""

import http.client
import json
import re
import socket
from contextlib import closing
from urllib.parse import urlencode

import jsonschema
from harness import PATIENCE


def connect(server):
    host, port = server.http.removeprefix("http://").split(":")
    return socket.create_connection((host, port), timeout=PATIENCE)


def closed_schemas(schemas):
    """So that a field which the description lacks fails a test."""
    return {name: {**schema, "additionalProperties": False} for name, schema in schemas.items()}


class Api:
    def __init__(self, server, token=None):
        self.server = server
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.description = json.loads(server.get("/openapi.json")[1])
        self.used = set()

    def open(self, method, path, body=None, headers=None):
        address = self.server.http.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
            headers = {"Connection": "close", **self.headers, **(headers or {})}
            connection.request(method, path, body, headers)
            return connection.getresponse()

    def described(self, method, path, status):
        [operation] = [
            methods[method.lower()]
            for pattern, methods in self.description["paths"].items()
            if re.fullmatch(re.sub(r"{\w+}", "[^/]*", pattern), path.partition("?")[0])
        ]
        if status >= 400:
            return self.description["components"]["responses"]["Error"]["content"]
        self.used.add(operation["operationId"])
        return operation["responses"][str(status)]["content"]

    def validate(self, value, schema):
        schemas = closed_schemas(self.description["components"]["schemas"])
        jsonschema.validate(value, {**schema, "components": {"schemas": schemas}})

    def call(self, method, path, body=None, status=200, headers=None, **query):
        target = f"{path}?{urlencode(query)}" if query else path
        with self.open(method, target, body, headers) as response:
            answer = json.load(response)
        assert status in (None, response.status), answer
        content = self.described(method, path, response.status)
        self.validate(answer, content[response.headers["Content-Type"]]["schema"])
        return answer

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def pages(self, path, **query):
        pages = [self.get(path, **query)]
        while token := pages[-1].get("next_page_token"):
            pages.append(self.get(path, page_token=token, **query))
        return pages

    def submit(self, status=None, wait=None, **job):
        query = {"wait": wait} if wait else {}
        return self.call("POST", "/v1/jobs", json.dumps(job), status, **query)

    def watch(self, path):
        """Yields the name and the data of each server-sent event."""
        with self.open("GET", path) as response:
            assert response.headers["Content-Type"] in self.described("GET", path, response.status)
            for line in response:
                if line.startswith(b"event: "):
                    yield line[7:-1].decode(), json.loads(next(response).removeprefix(b"data: "))
