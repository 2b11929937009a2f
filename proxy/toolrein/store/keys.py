"""The store's master key, and the encryption, digests and signing keys that are derived from it."""

import hmac
import os
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from toolrein.core.errors import SetupError, StoreDown

_KEY_BYTES = 32
_SALT_BYTES = 16
_NONCE_BYTES = 12
_NONCE_END = _SALT_BYTES + _NONCE_BYTES
_VALUES_PER_SALT = 2**20  # each salt gives a key, and random nonces are safe for 2**32 values under one


class Keys:
    def __init__(self, master: bytes) -> None:
        self._master = master
        self._sealing = self.derive("store.seal")
        self._naming = blake2b(key=self.derive("store.names"), digest_size=16)
        self.check = self.derive("store.key_check").hex()  # stored, to detect a wrong key
        self._cipher = lru_cache(256)(self._make_cipher)
        self._salt, self._salt_uses = b"", _VALUES_PER_SALT

    def derive(self, purpose: str) -> bytes:
        """A 32-byte key for one purpose. It never changes, and reveals nothing of the other keys."""
        return hmac.digest(self._master, purpose.encode(), "sha256")

    def digest(self, *names: str) -> bytes:
        """A keyed 16-byte digest, used as a row's key so that client text is never stored in clear."""
        return self._hashed(names).digest()

    def digests(self, *names: str, each: Iterable[str]) -> dict[bytes, str]:
        """Each of many last names, under its `digest`."""
        start, found = self._hashed(names), {}
        for last in each:
            hashed = start.copy()
            hashed.update(f"{len(last)}:{last}".encode("utf-8", "surrogatepass"))
            found[hashed.digest()] = last
        return found

    def seal(self, data: bytes, context: bytes) -> bytes:
        """Encrypt `data` so that it opens only with the same `context`."""
        if self._salt_uses >= _VALUES_PER_SALT:
            self._salt, self._salt_uses = os.urandom(_SALT_BYTES), 0
        self._salt_uses += 1
        salt, nonce = self._salt, os.urandom(_NONCE_BYTES)
        return salt + nonce + self._cipher(salt).encrypt(nonce, data, context)

    def unseal(self, sealed: bytes, context: bytes) -> bytes:
        try:
            return self._cipher(sealed[:_SALT_BYTES]).decrypt(
                sealed[_SALT_BYTES:_NONCE_END], sealed[_NONCE_END:], context
            )
        except (InvalidTag, ValueError, TypeError):
            raise StoreDown("An encrypted value in the store is damaged.", retry_may_help=False) from None

    def _hashed(self, names: Iterable[str]) -> blake2b:
        hashed = self._naming.copy()
        hashed.update("".join([f"{len(name)}:{name}" for name in names]).encode("utf-8", "surrogatepass"))
        return hashed

    def _make_cipher(self, salt: bytes) -> AESGCM:
        return AESGCM(blake2b(salt, key=self._sealing, digest_size=_KEY_BYTES).digest())


def read_key(path: Path) -> Keys:
    try:
        master = bytes.fromhex(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise SetupError(
            f"The store's key {path} is missing. Restore it from a backup, or name a new store with --store."
        ) from None
    except ValueError:
        master = b""
    if len(master) != _KEY_BYTES:
        raise SetupError(f"{path} is not a store key (64 hex digits). Restore it from a backup.")
    return Keys(master)


def shared_key() -> Keys:
    """Read the master key of a PostgreSQL store from the environment. Every node has the same one."""
    secret, file = (os.environ.get(name, "").strip() for name in ("TOOLREIN_SECRET", "TOOLREIN_SECRET_FILE"))
    if secret and file:
        raise SetupError("Set TOOLREIN_SECRET or TOOLREIN_SECRET_FILE, not both.")
    if not (secret or file):
        raise SetupError(
            "A PostgreSQL store needs the secret that its nodes share, in TOOLREIN_SECRET or"
            " TOOLREIN_SECRET_FILE. For a new store, make one with `openssl rand -hex 32`."
        )
    try:
        master = bytes.fromhex(secret or Path(file).expanduser().read_text("utf-8-sig"))
    except OSError as error:  # its name is left out, since it may be the secret in the wrong variable
        raise SetupError(f"Cannot read the file in TOOLREIN_SECRET_FILE: {error.strerror}.") from None
    except ValueError:
        master = b""
    if len(master) != _KEY_BYTES:
        where = "TOOLREIN_SECRET" if secret else "The file in TOOLREIN_SECRET_FILE"
        raise SetupError(f"{where} must hold 64 hex digits, such as `openssl rand -hex 32` prints.")
    return Keys(master)


def write_new_key(path: Path) -> None:
    """Create a random key file atomically. The caller holds the database's write lock."""
    draft = path.with_name(path.name + ".new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(os.urandom(_KEY_BYTES).hex() + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
