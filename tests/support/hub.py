"""A hub of the tests' own. Like some mirrors, it lists no files, and gives a bare 404 for an absent one."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

OLD, NEW = "a" * 40, "b" * 40
COMMITS = {"main": NEW, "v1": OLD, "refs/pr/1": OLD, OLD: OLD, NEW: NEW}
FILES = ("config.json", "generation_config.json", "tokenizer.json", "normalizer.json", "model.safetensors")


def content(commit):
    return json.dumps({"model_type": "whisper", "made_at": commit}).encode()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.n_requests += 1
        if self.server.refusal:
            return self.answer(self.server.refusal[0], b"{}", self.server.refusal[1])
        path = unquote(urlsplit(self.path).path).partition(f"/{self.server.repository}/resolve/")[2]
        revision = next((name for name in self.server.commits if path.startswith(f"{name}/")), "")
        filename = path.removeprefix(f"{revision}/")
        commit = self.server.commits.get(revision)
        if commit is None or filename not in self.server.files:
            return self.answer(404, b"{}", {})
        body = self.server.files[filename] if isinstance(self.server.files, dict) else content(commit)
        self.answer(200, body, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()})

    do_HEAD = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
