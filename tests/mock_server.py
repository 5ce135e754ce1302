"""A stand-in for llama-server and for OpenAI-compatible servers, which misbehaves as scripted.

As a program it takes llama-server's flags, and its script from MOCK_SCRIPT.
"""

import argparse
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ANSWER = "one\u2028two"


class MockServer(ThreadingHTTPServer):
    """Takes one step of `script` for each request, and then repeats the last."""

    def __init__(self, script, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.script = list(script)
        self.seen = []
        self.lock = threading.Lock()
        self.models = ["adapted"]
        self.under_way = self.most_at_once = 0
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def handle_error(self, request, client_address):
        pass  # a client that gave up


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, json.dumps({"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        if not self.path.endswith(("completion", "completions")):  # such as vLLM's /sleep
            with Path(os.environ["MOCK_CALLS"]).open("a") as calls:
                print(self.server.server_port, self.path, file=calls)
            return self.send(200, "{}")
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            step = server.script[min(len(server.seen), len(server.script) - 1)]
            server.seen.append((self.path, self.headers["Authorization"], body))
            server.under_way += 1
            server.most_at_once = max(server.most_at_once, server.under_way)
        time.sleep({"hang": 30, "slow": 0.1}.get(step, 0))
        with server.lock:
            server.under_way -= 1
        if step == "die":
            print("out of memory", flush=True)
            os._exit(9)
        elif step.isdecimal():
            self.send(int(step), "not now")
        elif step in ("html", "list"):
            self.send(200, "<html>" if step == "html" else "[1]")
        elif step == "null" or (self.path != "/completion" and not body.get("stream")):
            choice = {"message": {"content": None if step == "null" else ANSWER}, "finish_reason": "stop"}
            self.send(200, json.dumps({"choices": [choice], "usage": {"completion_tokens": 1}}))
        elif self.path == "/completion":
            self.send(200, json.dumps({"tokens": [7, 2], "stop_type": "eos", "timings": {"prompt_ms": 0.1}}))
        else:
            reason = {"cut": "length", "broken": None}.get(step, "stop")
            chunks = [
                {"choices": [{"delta": {"role": "assistant"}}]},
                {"choices": [{"delta": {"content": None if step == "mute" else ANSWER}, "finish_reason": reason}]},
                *[{"choices": [], "error": {"message": "out of memory"}}] * (step == "error"),
                {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 3}},
            ]
            events = [*(json.dumps(chunk, ensure_ascii=False) for chunk in chunks), "[DONE]"]
            self.send(200, "".join(f"data: {event}\n\n" for event in events), "text/event-stream")
        return None

    def send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    port = parser.parse_known_args()[0].port
    Path(os.environ["MOCK_PIDS"], str(os.getpid())).touch()
    if os.environ["MOCK_SCRIPT"] == "never-starts":
        time.sleep(60)
    MockServer(os.environ["MOCK_SCRIPT"].split(), port).serve_forever()
