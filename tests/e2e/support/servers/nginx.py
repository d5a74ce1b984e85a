"""nginx, as the far end of HTTP PUT."""

from ..environment import program
from ..process import run
from ..sandbox import Sandbox
from .common import files_under, request, reserve_port, wait_serving

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate server.crt;
        ssl_certificate_key server.key;
        ssl_client_certificate ca.crt;
        ssl_verify_client optional;
        root store;
        dav_methods PUT;
        create_full_put_path on;
        client_max_body_size 1m;
        location /token/ {{ if ($http_authorization != "Bearer {token}") {{ return 401; }} }}
        location /certificate/v1/ {{
            if ($ssl_client_verify != SUCCESS) {{ return 403; }}
            return 200;
        }}
        location /certificate/ {{ if ($ssl_client_verify != SUCCESS) {{ return 403; }} }}
    }}
}}
"""


class Nginx:
    """Takes PUTs of up to 1 MiB over TLS. /token/ wants TOKEN, and /certificate/ client.crt.
    Below that, it answers OTLP's requests."""

    TOKEN = "test-bearer-token"

    def __init__(self, sandbox: Sandbox) -> None:
        self.port = reserve_port(sandbox)
        self.url = f"https://127.0.0.1:{self.port}"
        self.folder = sandbox.folder(f"nginx-{self.port}")
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        self._certify("ca")
        self._certify("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        self._certify("client", *signed)
        config = self.folder / "nginx.conf"
        config.write_text(NGINX_CONFIG.format(port=self.port, token=self.TOKEN))
        process = sandbox.start(program("nginx"), "-e", "stderr", "-p", self.folder, "-c", config)
        wait_serving(process, lambda: request(self.port, "GET", "/")[0] == 400)

    def _certify(self, name: str, *options: str) -> None:
        run(
            *(program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}", *options),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-keyout", f"{name}.key", "-out", f"{name}.crt"),
            cwd=self.folder,
        )

    def objects(self, prefix: str) -> dict[str, bytes]:
        return files_under(self.folder / "store" / prefix)
