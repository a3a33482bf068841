"""A folder that has no links, and a change to commit in it."""

import errno
import os
from functools import partial

from runlake.warehouse.storage import labels


def failing(code):
    def call(*_, **__):
        raise OSError(code, os.strerror(code))

    return call


def take_links_from(folder, monkeypatch):
    """As on CIFS. Other folders keep theirs."""

    def link(real, source, target, *rest, **named):
        is_there = str(target).startswith(str(folder))
        return (failing(errno.EOPNOTSUPP) if is_there else real)(source, target, *rest, **named)

    monkeypatch.setattr(os, "symlink", partial(link, os.symlink))
    monkeypatch.setattr(os, "link", partial(link, os.link))


def tag_in(transaction, tag):
    labels.stage_tags(transaction, {(run_id, tag): "yes" for run_id in labels.run_names(transaction)})
    transaction.commit()
