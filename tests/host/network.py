"""The guest's two cables, and the clients at their far end.

eth0 and eth1 are the server's. They lead to eth2 and eth3, which are in the namespace `clients`.
"""

import ctypes
import http.client
import json
import select
import socket
import struct
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from guest import expect, sh, wait_for

SERVER, SERVER_V6 = "192.0.2.1", "2001:db8::1"
GOOGLEBOT, GOOGLEBOT_V6 = "66.249.66.1", "2001:4860:4801:10::1"
STRANGER, STRANGER_V6 = "203.0.113.9", "2001:db8:9::9"
BANNED = "198.51.100.7"
GUARDED_UDP_PORT = 443
GOOGLEBOT_AGENT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

CLONE_NEWNET = 0x40000000
SO_RCVMARK = 75


def ip(server="", clients=""):
    """Runs `ip` commands, one a line, on each side."""
    sh("ip -batch -", input=server + "\n")
    sh("ip -netns clients -batch -", input=clients + "\n")


def start():
    ip(
        "netns add clients\nlink set eth2 netns clients\nlink set eth3 netns clients",
        "link set lo up\n" + "\n".join(
            f"address add {source} dev lo"
            for source in [GOOGLEBOT, GOOGLEBOT_V6, STRANGER, STRANGER_V6, BANNED]
        ),
    )
    sh("sysctl -q net.ipv6.conf.{default,eth0}.accept_dad=0")
    sh("ip netns exec clients sysctl -q net.ipv6.conf.{default,eth2}.accept_dad=0")


def reset():
    """Takes down every device, and removes the VLANs and bonds."""
    for side, devices in [("ip", "eth0 eth1"), ("ip -netns clients", "eth2 eth3")]:
        links = [link["ifname"] for link in json.loads(sh(f"{side} -json link"))]
        commands = [f"link delete {name}" for name in links if name not in ["lo", *devices.split()]]
        for device in devices.split():
            commands += [f"link set {device} down mtu 1500", f"address flush dev {device}"]
        sh(f"{side} -batch -", input="\n".join(commands) + "\n")


def connect(server="eth0", clients="eth2"):
    """Gives addresses to a device on each side, and routes the clients' traffic through them."""
    ip(
        f"""link set {server} up
        address add {SERVER}/24 dev {server}
        address add {SERVER_V6}/64 dev {server} nodad
        route add default via 192.0.2.2
        route add default via 2001:db8::2""",
        f"""link set {clients} up
        address add 192.0.2.2/24 dev {clients}
        address add 2001:db8::2/64 dev {clients} nodad""",
    )
    wait_until_connected()


def wait_until_connected():
    """Waits until both families reach a port that is not guarded."""
    with listener(9) as server:
        server.settimeout(0.2)
        for source in [STRANGER, STRANGER_V6]:
            with client_socket(source, socket.SOCK_DGRAM) as client:
                def arrives():
                    try:
                        client.sendto(source.encode(), (server_for(source), 9))
                        return server.recv(64) == source.encode()
                    except OSError:
                        return False

                wait_for(arrives)


def server_for(source):
    return SERVER_V6 if ":" in source else SERVER


def client_socket(source, kind):
    def create():
        with open("/run/netns/clients") as namespace:
            expect(ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET), 0)
        client = socket.socket(socket.AF_INET6 if ":" in source else socket.AF_INET, kind)
        client.bind((source, 0))
        return client

    # A socket stays in the namespace of the thread that made it.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(create).result()


def listener(port):
    server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    server.setsockopt(socket.SOL_SOCKET, SO_RCVMARK, 1)
    server.bind(("::", port))
    return server


def send(source, count, size):
    with client_socket(source, socket.SOCK_DGRAM) as client:
        for _ in range(count):
            client.sendto(source.encode().ljust(size), (server_for(source), GUARDED_UDP_PORT))


def received(server):
    """Takes the waiting datagrams, and counts them by their source and mark."""
    arrivals = Counter()
    while True:
        try:
            data, [(_, _, mark)], _, _ = server.recvmsg(64, 64, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return arrivals
        arrivals[data.decode().strip(), struct.unpack("I", mark)[0]] += 1


def get(source, user_agent="Mozilla/5.0", path="/", **headers):
    """Asks nginx for a page, and returns the status and the body."""
    with client_socket(source, socket.SOCK_STREAM) as client:
        client.settimeout(20)
        # Closing with a reset leaves no late packets to disturb the counters.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.connect((server_for(source), 80))
        connection = http.client.HTTPConnection(SERVER)
        connection.sock = client
        connection.request("GET", path, headers={"User-Agent": user_agent, **headers})
        response = connection.getresponse()
        return response.status, response.read().decode()


@contextmanager
def steady_traffic(sources):
    """Sends datagrams from each source until the block ends. Yields the counts sent and received."""
    sent, arrived, stop = Counter(), Counter(), threading.Event()
    clients = {source: client_socket(source, socket.SOCK_DGRAM) for source in sources}

    def take_arrivals():
        for (source, _mark), count in received(server).items():
            arrived[source] += count

    def flow():
        while not stop.is_set():
            for source, client in clients.items():
                client.sendto(source.encode(), (SERVER, GUARDED_UDP_PORT))
                sent[source] += 1
            time.sleep(0.005)
            take_arrivals()

    with listener(GUARDED_UDP_PORT) as server, ThreadPoolExecutor(1) as thread:
        flowing = thread.submit(flow)
        try:
            yield sent, arrived
        finally:
            stop.set()
            flowing.result()
        # The cable keeps packets in order, so none is on its way once a later one has arrived.
        wait_until_connected()
        take_arrivals()
    for client in clients.values():
        client.close()


def is_dropped(source):
    """Whether a connection to the web port gets no answer, while Googlebot's does."""
    with client_socket(source, socket.SOCK_STREAM) as client:
        client.setblocking(False)
        client.connect_ex((server_for(source), 80))
        # The cable keeps packets in order, so an answer would have come before this one.
        expect(get(GOOGLEBOT)[0], 200)
        _, connected, _ = select.select([], [client], [], 0)
        return not connected


def scrape(source, count, user_agent):
    """Asks for this many pages on one connection."""
    with client_socket(source, socket.SOCK_STREAM) as client:
        client.settimeout(60)
        client.connect((server_for(source), 80))
        request = f"HEAD / HTTP/1.1\r\nHost: {SERVER}\r\nUser-Agent: {user_agent}\r\n\r\n"
        client.sendall(request.encode() * count)
        answers = b""
        while answers.count(b"200 OK") < count:
            data = client.recv(1 << 16)
            assert data, "the server closed the connection"
            answers += data
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
