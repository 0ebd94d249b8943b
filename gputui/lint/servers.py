"""What a server's command line says of where it listens, for `--port`."""

import re
from collections.abc import Iterator, Sequence

from gputui.model.codes import Code
from gputui.model.findings import Finding

# The servers that listen on every address unless they are told otherwise, and how to tell them.
_OPEN_BY_DEFAULT = {
    r"vllm serve|vllm\S*api_server": "--host 127.0.0.1",
    r"http\.server": "--bind 127.0.0.1",
    r"text-generation-launcher|text-embeddings-router": "--hostname 127.0.0.1",
    r"streamlit run": "--server.address 127.0.0.1",
    r"tritonserver": "--http-address 127.0.0.1",
}
_ON_LOOPBACK = re.compile(
    r"(?i)(?:\s-b|host|hostname|bind|address|listen|ip|server.name)[= ]['\"]?(?:127\.|localhost|::1)"
)
_ON_EVERY_ADDRESS = re.compile(
    r"(?<![\d.])0\.0\.0\.0\b|--bind[-_]all|--(?:host|ip|bind)[= ](?:::|\*)(?!\S)|--listen(?!\S)"
)
_PASSWORD = re.compile(r"(?i)(?:--|VLLM_)[\w.-]*(?:api[-_]key|password|auth(?!or))")
_PORT = re.compile(r"(?<!\S)--(?:server[.-]|http-)?port[= ](\d+)")


def server_findings(program: Sequence[str], port: int) -> Iterator[Finding]:
    line = " ".join(program)
    cure = next((cure for server, cure in _OPEN_BY_DEFAULT.items() if re.search(server, line)), "")
    if (cure or _ON_EVERY_ADDRESS.search(line)) and not _ON_LOOPBACK.search(line) and not _PASSWORD.search(line):
        yield Finding(
            Code.OPEN_SERVER,
            "the server listens on every address and has no password, so anyone on the cluster can use it; "
            f"give it {cure or 'the address 127.0.0.1'}, which gputui's ssh line still reaches",
        )
    if (ports := _PORT.findall(line)) and str(port) not in ports:
        yield Finding(Code.OTHER_PORT, f"the program is given port {ports[0]}, and gputui waits for it on {port}")
