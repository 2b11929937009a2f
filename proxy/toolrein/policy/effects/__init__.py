"""Works out what a call runs, reads, writes and reaches, from its text alone. Nothing is run or opened.

`calls` reads a tool's arguments. A script is parsed by `syntax` and followed by `scripts`; `commands` reads each
command by what `catalogue` knows of its program; `places` rates each path. All of them add to a `Report`.
"""
