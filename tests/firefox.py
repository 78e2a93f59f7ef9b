"""Firefox over WebDriver BiDi, with the few methods of Playwright's that the tests use in both browsers.

Playwright itself drives only its own build of Firefox.
"""

import base64
import contextlib
import itertools
import json
import subprocess

from websockets.sync.client import connect

from support import wait_until

A4_CM = {"width": 21.0, "height": 29.7}


@contextlib.contextmanager
def launch(path, profile):
    # With no network, the browser asks nobody for updates or settings.
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);\n')
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    server = profile / "WebDriverBiDiServer.json"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: server.exists() and server.read_text().strip().endswith("}"))
            address = "ws://{ws_host}:{ws_port}/session".format(**json.loads(server.read_text()))
            with connect(address, max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self.send("session.new", capabilities={})

    def send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(timeout=120))).get("id") != number:
            pass
        assert reply["type"] == "success", reply
        return reply["result"]

    def new_page(self, viewport):
        return Page(self, viewport)


class Page:
    def __init__(self, browser, viewport):
        self._browser, self._context = browser, browser.send("browsingContext.create", type="tab")["context"]
        self._send("browsingContext.setViewport", viewport=viewport)

    def _send(self, method, **params):
        return self._browser.send(method, context=self._context, **params)

    def goto(self, url):
        self._send("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self._send("browsingContext.reload", wait="complete")

    def close(self):
        self._send("browsingContext.close")

    def evaluate(self, expression):
        reply = self._browser.send(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def click(self, selector):
        """With the mouse, on something that is in view."""
        box = self.evaluate(f"document.querySelector({json.dumps(selector)}).getClientRects()[0]")
        move = {
            "type": "pointerMove",
            "x": round(box["x"] + box["width"] / 2),
            "y": round(box["y"] + box["height"] / 2),
        }
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._send("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": [move, *presses]}])

    def pdf(self, format):
        assert format == "A4"
        return base64.b64decode(self._send("browsingContext.print", page=A4_CM)["data"])
