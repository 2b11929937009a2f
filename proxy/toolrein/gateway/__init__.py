"""The model door: it speaks the providers' HTTP APIs to clients, and has the `Enforcer` judge their calls.

`app` routes a request, `identity` says whose it is, `filters` edit it, and `pipeline` takes it from there.
"""
