"""A stand-in for another server, on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, dict(self.headers), body))
        with suppress(ConnectionError):
            self.server.behave(self, body)

    def reply(self, content, status=200, **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def tensor(name, values):
    return {"name": name, "shape": np.shape(values), "data": np.ravel(values).tolist()}


def by_debt(handler, body):
    """An Open Inference Protocol model whose classes are good, bad."""
    debt = next(np.array(one["data"]) for one in body["inputs"] if one["name"] == "debt")
    bad = 1 / (1 + np.exp(-8 * debt))
    handler.reply({"outputs": [tensor("predict_proba", np.column_stack([1 - bad, bad]))]})


@contextmanager
def listening():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.behave, server.done = [], by_debt, threading.Event()
    server.place = f"127.0.0.1:{server.server_port}"
    server.url = f"http://{server.place}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.done.set()
        server.shutdown()
        server.server_close()
