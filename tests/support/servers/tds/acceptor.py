"""The server's side of NTLM, by pyspnego, or of Kerberos, by MIT's library.

It reads each of the client's tokens as a line of hex, and answers `STATE,TOKEN,ACCOUNT`.
"""

import ctypes
import sys

import spnego


class Buffer(ctypes.Structure):
    _fields_ = [("length", ctypes.c_size_t), ("value", ctypes.POINTER(ctypes.c_char))]

    def content(self):
        return self.value[: self.length] if self.length else b""


def kerberos(token):
    gss, ref = ctypes.CDLL("libgssapi_krb5.so.2"), ctypes.byref
    minor, context, client, reply, name = ctypes.c_uint32(), ctypes.c_void_p(), ctypes.c_void_p(), Buffer(), Buffer()
    given = Buffer(len(token), ctypes.create_string_buffer(token))
    unwanted = [None] * 3
    major = gss.gss_accept_sec_context(
        ref(minor), ref(context), None, ref(given), None, ref(client), None, ref(reply), *unwanted
    )
    if major != 0:
        return "refused", b"", ""
    gss.gss_display_name(ref(minor), client, ref(name), None)
    return "done", reply.content(), name.content().decode()


def ntlm(server, token):
    try:
        reply = server.step(token) or b""
    except spnego.exceptions.SpnegoError:
        return "refused", b"", ""
    return ("done", reply, server.client_principal) if server.complete else ("more", reply, "")


server = None
for line in sys.stdin:
    token = bytes.fromhex(line)
    if token.startswith(b"NTLMSSP"):
        server = server or spnego.server(
            hostname="db1.corp.test", protocol="ntlm", options=spnego.NegotiateOptions.use_ntlm
        )
        state, reply, account = ntlm(server, token)
    else:
        state, reply, account = kerberos(token)
    print(state, reply.hex(), account, sep=",", flush=True)
