"""An OIDC issuer on loopback that signs tokens with GitHub Actions' claims, and hands them out as a runner does."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

AUDIENCE = "https://onelane.example"
RUNNER_SECRET = "the-runner-s-own-secret"
SHA = "a" * 40


def new_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class Issuer:
    def __init__(self):
        self.keys = {"first": new_key()}
        self.life = 300
        self.is_down = False
        self.handed_out = []
        self.key_requests = 0
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = issuer._answer(urlsplit(self.path), self.headers["Authorization"])
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()

    def _answer(self, address, authorization):
        if self.is_down:
            return 503, {}
        if address.path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        if address.path == "/keys":
            self.key_requests += 1
            as_json = jwt.algorithms.RSAAlgorithm.to_jwk
            public = [as_json(key.public_key(), True) | {"kid": kid, "alg": "RS256"} for kid, key in self.keys.items()]
            return 200, {"keys": public}
        if authorization != f"Bearer {RUNNER_SECRET}":
            return 401, {}
        query = parse_qs(address.query)
        self.handed_out.append(self.token(aud=query["audience"][0], run_id=query["run"][0]))
        return 200, {"value": self.handed_out[-1]}

    def claims(self, **changes):
        """A change to None leaves the claim out."""
        now = int(time.time())
        claims = {
            "iss": self.url,
            "aud": AUDIENCE,
            "iat": now,
            "exp": now + self.life,
            "jti": str(time.monotonic()),
            "repository": "acme/shop",
            "repository_owner": "acme",
            "actor": "author",
            "ref": "refs/heads/feature",
            "sha": SHA,
            "run_id": "1234",
            "run_attempt": "1",
            "workflow": "Deploy",
            "workflow_ref": "acme/shop/.github/workflows/deploy.yml@refs/heads/feature",
        }
        return {name: value for name, value in (claims | changes).items() if value is not None}

    def token(self, kid="first", key=None, **changes):
        return jwt.encode(self.claims(**changes), key or self.keys[kid], "RS256", {"kid": kid})

    def server_options(self):
        return ["--oidc-issuer", self.url, "--oidc-audience", AUDIENCE, "--oidc-owner", "Acme"]

    def runner_environment(self, run=1234):
        return {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/token?run={run}",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": RUNNER_SECRET,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._http.shutdown()
        self._http.server_close()
