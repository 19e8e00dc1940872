"""One wrapper process. It is forked from a server that has imported onelane, to afford ten thousand of them."""

import os

PRELOADED = [
    "onelane.cli.main",
    "onelane.cli.run",
    "onelane.client.command",
    "onelane.store.http.store",
    "onelane.store.postgres.store",
    "onelane.store.sqlite.store",
    "torture.wrapper",
]


def run(argv, folder, variables, stderr):
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ.update(variables)
    os.dup2(os.open(stderr, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    if argv[0] != "onelane":
        os.execv(argv[0], argv)
    from onelane.cli.main import dispatch

    os._exit(dispatch(argv[1:]))
