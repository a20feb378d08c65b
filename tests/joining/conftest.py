import socket
import threading
import time

import pytest
import uvicorn

from demur import Client
from demur.app.server.application import create_app
from demur.app.settings import Settings
from tests.servers import KEY


@pytest.fixture
def api(tmp_path, loan_model, monkeypatch):
    """A `Client` of a service on loopback, which may ask itself as a remote. Commands find it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        place = f"127.0.0.1:{listener.getsockname()[1]}"
        app = create_app(Settings(data_dir=tmp_path, admin_key=KEY, remote_hosts=(place,)))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="on"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.005)
        monkeypatch.setenv("DEMUR_URL", f"http://{place}")
        monkeypatch.setenv("DEMUR_KEY", KEY)
        monkeypatch.setenv("DEMUR_REMOTE_KEY_SELF", KEY)
        try:
            with Client(f"http://{place}", KEY) as client:
                client.url, client.service = f"http://{place}", app.service
                client.push("loans", loan_model)
                yield client
        finally:
            server.should_exit = True
            thread.join()
