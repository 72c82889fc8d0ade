"""Stops a test process, and each Python process that it starts, from dialling another host."""

import ipaddress
import os
import sys


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost")


def refuse_other_hosts(event, args):
    if event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "socket.getaddrinfo":
        host = args[0]
    else:
        return
    log = os.environ.get("JUDGEKIT_TEST_DIALS")
    if log and not is_loopback(host):
        # The log fails the test even if the caller swallows the error.
        with open(log, "a") as file:
            print(host, file=file)
        raise OSError(f"A test tried to reach {host}.")


sys.addaudithook(refuse_other_hosts)
