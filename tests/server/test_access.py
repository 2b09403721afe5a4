"""Who may use which route, and what the server's own process loads."""

import re

import httpx
import pytest
import websocket

from jupyter import Server

# A second extension tells what the running server has, so that no route can be missed.
PROBE = """
import sys
from jupyter_server.auth import Authorizer
from jupyter_server.base.handlers import APIHandler
from tornado import web

class Picky(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return handler.request.headers.get("Deny") not in (action, resource)

class Report(APIHandler):
    @web.authenticated
    def get(self):
        rules = list(self.application.default_router.rules)
        for rule in rules:
            rules += getattr(rule.target, "rules", [])
        routes = [
            (method, rule.matcher.regex.pattern)
            for rule in rules
            if isinstance(rule.target, type) and rule.target.__module__.startswith("nbsolve")
            for method in ("get", "head", "post", "put", "patch", "delete")
            if getattr(rule.target, method) is not getattr(web.RequestHandler, method)
        ]
        self.finish({"routes": routes, "modules": list(sys.modules)})

def _load_jupyter_server_extension(app):
    from nbsolve.server.handlers import Handler

    class Faulty(Handler):
        initialize = lambda self: None
        get = lambda self: {}["private"]

    app.web_app.add_handlers(".*$", [(app.base_url + "probe", Report), (app.base_url + "fault", Faulty)])
"""
WRITES = ("apply", "undo", "rename", "delete")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "probe.py").write_text(PROBE)
    arguments = ["--ServerApp.jpserver_extensions=probe=True", "--ServerApp.authorizer_class=probe.Picky"]
    with Server(
        folder, base_url="/user/ann/", arguments=arguments, env={"PYTHONPATH": str(folder)}
    ) as running:
        yield running


@pytest.fixture(scope="module")
def routes(server):
    found = server.http.get("probe").json()["routes"]
    assert len(found) >= 11 and all(pattern.startswith("/user/ann/nbsolve/v1/") for _, pattern in found)
    paths = [(method, re.sub(r"\(.*?\)", "0" * 64, pattern).rstrip("$")) for method, pattern in found]
    return [(method, path.removeprefix("/user/ann/")) for method, path in paths]


def test_every_route_refuses_a_request_without_the_token(server, routes):
    forged = {"Cookie": "_xsrf=a", "X-XSRFToken": "a"}  # so that it is not this check that refuses
    for method, path in routes:
        for headers in (forged, {**forged, "Authorization": "token wrong"}):
            refused = httpx.request(method, server.url + path, headers=headers, trust_env=False)
            assert refused.status_code == 403, path
        assert server.http.request(method, path).status_code != 403, path
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        server.socket("nbsolve/v1/stream", header={})


def test_every_route_asks_the_authorizer(server, routes):
    for method, path in routes:
        action = "read" if method == "get" else "write" if path.endswith(WRITES) else "execute"
        for denied in ("nbsolve", action, "kernels" if action == "execute" else "contents"):
            assert server.http.request(method, path, headers={"Deny": denied}).status_code == 403, path


def test_a_cookie_needs_the_xsrf_header_and_the_servers_own_origin(server, routes):
    with httpx.Client(base_url=server.url, trust_env=False) as browser:
        browser.get("login")
        browser.post("login", data={"password": server.token, "_xsrf": browser.cookies["_xsrf"]})
        proof = {"X-XSRFToken": browser.cookies["_xsrf"]}
        assert browser.get("nbsolve/v1/sessions").status_code == 200
        assert (
            browser.get("nbsolve/v1/sessions", headers={"Origin": "http://other.invalid"}).status_code == 404
        )
        for path in (path for method, path in routes if method == "post"):
            assert browser.post(path).status_code == 403
            assert browser.post(path, headers=proof).status_code in (400, 404)
        cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    server.socket("nbsolve/v1/stream", header={}, cookie=cookie).close()
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        server.socket("nbsolve/v1/stream", header={}, cookie=cookie, origin="http://other.invalid")


def test_the_server_loads_no_pack_and_no_project_code(server):
    (server.root / "json.py").write_text("raise SystemExit('It shadows a module of the worker.')")
    (server.root / "shapes.py").write_text("area = 1 / 0\n")
    view = server.finished(server.post("tasks", command="solve", line="--check 'python shapes.py'")["view"])
    server.get(f"sessions/{view['session']}/events")
    server.post("tasks", command="inspect", line="speed up the kernel")
    server.post("tasks", 400, command="solve", line="a goal --of-a-pack")
    server.post("tasks", 400, command="solve", line="--help")
    server.get("models")
    heavy = ("nbsolve.packs", "nbsolve.api", "nbsolve.strategies", "torch", "numpy", "onnx", "shapes")
    assert not [name for name in server.http.get("probe").json()["modules"] if name.startswith(heavy)]


def test_an_unexpected_error_points_to_the_log_and_tells_no_detail(server):
    reply = server.http.get("fault")
    assert reply.status_code == 500 and "Jupyter's log" in reply.json()["message"]
    assert "private" not in reply.text and "KeyError: 'private'" in server.log
