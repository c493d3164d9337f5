"""A web service that answers questions about photos: python examples/service.py [PORT]

    curl --data-binary @bus.png "http://127.0.0.1:8000/?q=Is+there+a+bus?"

Each request has its own thread, and they share one pipeline.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from clipvqa import ClipVQAError, Pipeline

MAX_BYTES = 50_000_000
pipeline = Pipeline()


class Answering(BaseHTTPRequestHandler):
    def do_POST(self):
        size = self.headers.get("Content-Length", "")
        if not size.isdecimal() or int(size) > MAX_BYTES:
            return self.reply(413, {"error": "Send a photo of up to 50 MB, with its length."})
        photo, question = self.rfile.read(int(size)), parse_qs(urlsplit(self.path).query).get("q", [""])[0]
        try:
            return self.reply(200, pipeline.answer(photo, question).to_dict())
        except ClipVQAError as error:
            return self.reply(400, {"error": str(error)})

    def reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Answering) as server:
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()
