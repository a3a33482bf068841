"""Object stores behind URLs: their file systems, their errors, and keeping their credentials to ourselves."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from .errors import RunlakeError
from .postgres_url import is_postgres, public_postgres_url


class StoreError(RunlakeError):
    """A store that cannot be used. `transient` says whether trying again may help."""

    transient = False


class _Kind(NamedTuple):
    package: str
    login: str
    # What a URL's query may set.
    options: tuple[str, ...]


_KINDS = {
    "s3": _Kind(
        "s3fs",
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        ("endpoint_url", "region", "profile", "anon", "requester_pays", "key", "secret", "token"),
    ),
    "gs": _Kind("gcsfs", "GOOGLE_APPLICATION_CREDENTIALS", ("endpoint_url", "project", "token")),
    "hf": _Kind("huggingface-hub", "HF_TOKEN", ("token",)),
}
_ALIASES = {"s3a": "s3", "gcs": "gs"}
_SECRET_OPTIONS = ("key", "secret", "token", "username", "password")
_SWITCHES = ("anon", "requester_pays")
# s3fs knows a refused conditional write only by a field that not all servers send.
_S3_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict")

# An AWS secret may hold an unescaped slash. Any other @ after a slash belongs to the path.
_USER = re.compile(r"[^/:@?]*:[^@]*@(?:(?:[^/?]|\?(?!\w+=))*@)?|[^/?]*@")
# As `Path` spells a URL. Taken for a folder, it would put a warehouse on a worker's own disk.
_ONE_SLASH = re.compile(r"^\s*(s3a?|gs|gcs|az|abfss?|hf):/(?!/)", re.IGNORECASE)
_URL_IN_TEXT = re.compile(r"\w+://[^\s\"']+")


def is_url(text: str) -> bool:
    """Whether it names a store. `file://` does not: see `local_path`."""
    return ("://" in text or bool(_ONE_SLASH.match(text))) and not text.lower().startswith("file://")


def local_path(text: str) -> str:
    """The path that a `file://` URL names. A path is returned as it is."""
    if not text.lower().startswith("file://"):
        return text
    return re.sub(r"^localhost(?=/)", "", unquote(text[len("file://") :], errors="surrogateescape"))


def public_url(text: str) -> str:
    """A URL without credentials, fit to be stored and shown. A path is returned as it is."""
    if is_postgres(text):
        return public_postgres_url(text)
    if not is_url(text):
        return text
    protocol, _, path, _ = _split(text)
    return f"{protocol}://{path}"


def _split(url: str) -> tuple[str, str, str, str]:
    """Protocol, user info, path and query."""
    protocol, _, rest = _ONE_SLASH.sub(r"\1://", url).strip().partition("://")
    protocol = _ALIASES.get(protocol.lower(), protocol.lower())
    user = found[0] if (found := _USER.match(rest)) else ""
    # hf://gpt2@main, abfs://container@account and sftp://host:22/a@b have no user info.
    if protocol not in ("s3", "gs") and not re.match(r"hf_|[^:]*:(?!\d+/)", user):
        user = ""
    path, _, query = rest[len(user) :].partition("?")
    if protocol == "hf":
        path = path.removeprefix("models/")  # one spelling, so that a run has one path
    return protocol, user.removesuffix("@"), path.rstrip("/"), query


def _s3_code(error: Exception) -> str | None:
    answer = getattr(error.__cause__, "response", None)
    return answer.get("Error", {}).get("Code") if isinstance(answer, dict) else None


class Store:
    """A place in an object store. Pickling keeps its credentials, for workers; `repr` and errors do not."""

    def __init__(self, url: str) -> None:
        self.given = url
        self.url = public_url(url)
        self.protocol, user, path, query = _split(url)
        self._kind = _KINDS.get(self.protocol)
        if _ONE_SLASH.match(url):
            raise StoreError(
                f"{self.url} was given with one slash after its colon. Write two, and in Python pass it as "
                "a str, since a Path drops one. If it is a folder, put ./ in front."
            )
        if self.protocol in ("http", "https"):
            raise StoreError(
                f"{self.url} is a web address, which cannot be listed. Use an s3://, gs:// or hf:// URL."
            )
        if not path:
            raise StoreError(f"{self.url} names no bucket. Write it as {self.protocol}://BUCKET/PREFIX.")
        self._options = self._options_of(user, query)
        self._secrets = [unquote(part) for part in user.split(":", 1)]
        self._secrets += [self._options.get(name, "") for name in _SECRET_OPTIONS]

    def __repr__(self) -> str:
        return f"Store({self.url!r})"

    def __str__(self) -> str:
        return self.url

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.given,)

    @cached_property
    def fs(self) -> Any:
        """The fsspec file system. It remembers nothing from earlier loads."""
        import fsspec

        try:
            system = fsspec.get_filesystem_class(self.protocol)
        except ImportError as error:
            fix = f"pip install {self._kind.package}" if self._kind else str(error)
            raise StoreError(f"{self.url} needs a package that is not installed: {fix}") from None
        except ValueError:
            raise StoreError(
                f"{self.url} is no kind of URL that runlake knows. Use s3://, gs://, hf:// or a path."
            ) from None
        options = self._options if self._kind else system._get_kwargs_from_urls(self.given)
        with self.errors():
            return system(**options, skip_instance_cache=True, use_listings_cache=False)

    @property
    def path(self) -> str:
        """The URL as `fs` takes it."""
        return self.path_of(self.url)

    @property
    def token(self) -> str | None:
        """The one in the URL."""
        return self._options.get("token")

    def path_of(self, url: str) -> str:
        return url.partition("://")[2] if self._kind else self.fs._strip_protocol(url)

    def require_plain_path(self) -> None:
        """Clients and stores disagree on these: one writes under a key that another does not list."""
        if {"", ".", ".."} & set(self.url.partition("://")[2].split("/")):
            raise StoreError(f"{self.url} has //, . or .. in its path. Write the URL without them.")

    def require_bucket(self) -> None:
        """A missing bucket lists like an empty one. A key that may not ask about it gets no error here."""
        bucket = self.path.partition("/")[0]
        try:
            self.fs.info(bucket)
        except Exception as error:  # each client has exceptions of its own
            if isinstance(error, FileNotFoundError):
                raise StoreError(
                    f"The bucket of {self.url} does not exist. Check its name and the endpoint, or create it."
                ) from None

    @contextmanager
    def errors(self, action: str = "read") -> Iterator[None]:
        """Turns whatever the store's client raises into a StoreError with cause and fix."""
        try:
            yield
        except RunlakeError:
            raise
        except Exception as error:  # each client has exceptions of its own
            raise self.explained(error, action) from None

    def os_error(self, error: Exception) -> OSError:
        """A client's exception as the OSError that a local file would raise, without credentials."""
        text = self._scrubbed(str(error) or type(error).__name__)
        status = getattr(getattr(error, "response", None), "status_code", getattr(error, "code", None))
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(text)
        if isinstance(error, FileExistsError) or _s3_code(error) in _S3_CONFLICTS:
            return FileExistsError(text)
        if (
            isinstance(error, PermissionError)
            or status in (401, 403)
            or text.startswith("Forbidden")
            or re.search("Credential|Profile|Token|Refresh", type(error).__name__)
        ):
            return PermissionError(text)
        return OSError(text)

    def explained(self, error: Exception, action: str) -> StoreError:
        cause = self.os_error(error)
        if isinstance(cause, FileNotFoundError):
            said = "" if str(cause).rstrip("/") == self.path else f" ({cause})"
            parts = "revision and the path" if self.protocol == "hf" else "bucket and the prefix"
            return StoreError(f"{self.url} does not exist{said}. Check the {parts}.")
        if isinstance(cause, PermissionError):
            login = self._kind.login if self._kind else "your fsspec configuration"
            where = "the URL" if any(self._secrets) else login
            return StoreError(
                f"Cannot {action} {self.url}: access was refused ({cause}). "
                f"Check the credentials in {where}, and that they may list and {action} there."
            )
        failure = StoreError(
            f"Cannot reach {self.url} ({cause}). Check the URL, the endpoint and the network, then try again."
        )
        failure.transient = True
        return failure

    def _scrubbed(self, text: str) -> str:
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            for spelling in (secret, quote(secret, safe="")):
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "<redacted>", text)
        # Clients quote the request that failed, whose query may be signed.
        return " ".join(_URL_IN_TEXT.sub(lambda url: public_url(url[0]), text).split()).rstrip(".")

    def _options_of(self, user: str, query: str) -> dict[str, Any]:
        if self._kind is None:
            return {}
        # Not parse_qsl, which would make a space of the + in a secret.
        pairs = (pair.partition("=") for pair in query.split("&") if pair)
        options: dict[str, Any] = {name: unquote(value) for name, _, value in pairs}
        if options.keys() - self._kind.options:
            raise StoreError(
                f"{self.url} has an unknown option after its '?'. It takes {', '.join(self._kind.options)}."
            )
        if user:
            name, _, password = map(unquote, user.partition(":"))
            if self.protocol == "s3" and not password:
                raise StoreError(f"{self.url} has a key but no secret. Write s3://KEY:SECRET@BUCKET/PREFIX.")
            options |= (
                {"key": name, "secret": password} if self.protocol == "s3" else {"token": password or name}
            )
        for name in options.keys() & _SWITCHES:
            options[name] = options[name].lower() not in ("false", "0", "no")
        if "region" in options:
            options["client_kwargs"] = {"region_name": options.pop("region")}
        return options
