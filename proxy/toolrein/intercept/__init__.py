"""`toolrein intercept`: mitmproxy decrypts the upstreams' traffic and hands it to the gateway.

`destinations`, `environment` and `opening` work without mitmproxy, which needs Python 3.12.
"""
