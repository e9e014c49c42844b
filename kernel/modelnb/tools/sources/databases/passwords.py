"""Finds the passwords in a database's URL."""

import re

from sqlalchemy import URL

from modelnb.tools.secrets import SECRET_NAME


def passwords_in(written: str, url: URL) -> frozenset[str]:
    found = {url.password or "", *re.findall(r"://[^:/]*:([^@]*)@", written)}
    found.update(re.findall(rf"(?i)[?&]{SECRET_NAME}=([^&]*)", written))
    for key, values in url.normalized_query.items():
        if re.fullmatch(SECRET_NAME, key, re.IGNORECASE):
            found.update(values)
        # A value may be a whole connection string, as that of odbc_connect is.
        inner = re.findall(rf"(?i){SECRET_NAME}\s*=\s*(?:\{{(.*?)\}}(?:;|$)|'([^']*)'|([^;]*))", ";".join(values))
        found.update(map("".join, inner))
    return frozenset(found)
