"""The bit-level encodings of a model's file, defined in doc/compact_model.rst."""

import math
from collections.abc import Iterable
from typing import SupportsFloat

from skdiversity.tree._format.thresholds import split_float

_LETTERS = b"abcdefghijklmnopqrstuvwxyz_ "
_SIGNS = b"0123456789-./:()"
_CAPITAL, _SIGN, _BYTE, _END = 28, 29, 30, 31
_MAX_SHARED = 62  # so that a small file cannot expand into many long strings
_MAX_ZEROS = 66  # enough for the difference of two 64-bit numbers


def damaged(reason: str) -> ValueError:
    """Return the error for a file that has the right checksum and wrong contents."""
    return ValueError(
        f"This is not a valid compact model: {reason}. Write it again with to_bytes()."
    )


def require(holds: object, reason: str) -> None:
    """Raise an error for an invalid file unless ``holds`` is true."""
    if not holds:
        raise damaged(reason)


class BitWriter:
    """Collects codes, most significant bit first."""

    def __init__(self) -> None:
        self.parts: list[str] = []

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def to_bytes(self) -> bytes:
        """Return the bits, padded with zeros."""
        bits = "".join(self.parts)
        padding = -len(bits) % 8
        return (int(bits or "0", 2) << padding).to_bytes((len(bits) + 7) // 8, "big")

    def bits(self, value: int, width: int) -> None:
        """Write a number below ``2**width``."""
        self.parts.append(bin(value | 1 << width)[3:])

    def flag(self, value: object) -> bool:
        """Write whether ``value`` is true, and return that."""
        self.parts.append("1" if value else "0")
        return bool(value)

    def below(self, value: int, limit: int) -> None:
        """Write a number below ``limit`` in the truncated binary code."""
        width = limit.bit_length()
        n_short = (1 << width) - limit
        if value < n_short:
            self.bits(value, width - 1)
        else:
            self.bits(value + n_short, width)

    def count(self, value: int, order: int = 0) -> None:
        """Write a number from 0 up in the exponential Golomb code."""
        value += 1 << order
        self.bits(value, 2 * value.bit_length() - order - 1)

    def signed(self, value: int, order: int = 0) -> None:
        """Write 0, -1, 1, -2, ... as the counts 0, 1, 2, 3, ..."""
        self.count(2 * value if value >= 0 else ~(2 * value), order)

    def real(self, value: SupportsFloat) -> None:
        """Write a finite float exactly."""
        for part in split_float(float(value)):
            self.signed(part)

    def texts(self, texts: Iterable[str]) -> None:
        """Write strings with front coding: a shared prefix length, then the rest."""
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        joined = b"".join(encoded)
        capitals = sum(65 <= byte <= 90 for byte in joined)
        if self.flag(capitals > sum(97 <= byte <= 122 for byte in joined)):
            encoded = [text.swapcase() for text in encoded]
        last = b""
        for text in encoded:
            shared = min(len(last), len(text), _MAX_SHARED)
            while last[:shared] != text[:shared]:
                shared -= 1
            self.count(shared)
            for byte in text[shared:]:
                if byte in _LETTERS:
                    self.bits(_LETTERS.index(byte), 5)
                elif 65 <= byte <= 90:
                    self.bits(_CAPITAL << 5 | byte - 65, 10)
                elif byte in _SIGNS:
                    self.bits(_SIGN << 4 | _SIGNS.index(byte), 9)
                else:
                    self.bits(_BYTE << 8 | byte, 13)
            self.bits(_END, 5)
            last = text


class BitReader:
    """Reads what BitWriter wrote, and raises ValueError on anything else."""

    def __init__(self, data: bytes) -> None:
        self.stream = bin(int.from_bytes(b"\1" + data, "big"))[3:]
        self.position = 0

    def is_finished(self) -> bool:
        """Tell whether only the padding is left."""
        left = len(self.stream) - self.position
        return left < 8 and "1" not in self.stream[self.position :]

    def bits(self, width: int) -> int:
        """Read a number below ``2**width``."""
        start = self.position
        self.position = stop = start + width
        if stop > len(self.stream):
            raise damaged("it ends too soon")
        return int(self.stream[start:stop], 2) if width else 0

    def flag(self) -> bool:
        """Read one bit."""
        return self.bits(1) == 1

    def below(self, limit: int) -> int:
        """Read a number below ``limit``, which is at least 1."""
        width = limit.bit_length()
        n_short = (1 << width) - limit
        value = self.bits(width - 1)
        return value if value < n_short else 2 * value + self.bits(1) - n_short

    def count(self, order: int = 0) -> int:
        """Read a number from 0 up."""
        start = self.position
        self.position = self.stream.find("1", start, start + _MAX_ZEROS)
        require(self.position >= 0, "a number in it has no end")
        return self.bits(self.position - start + order + 1) - (1 << order)

    def length(self, limit: int, things: str) -> int:
        """Read a count of items that each take at least one bit."""
        length = self.count()
        require(length <= limit, f"it has too many {things}")
        require(length <= len(self.stream) - self.position, "it ends too soon")
        return length

    def signed(self, order: int = 0) -> int:
        """Read a whole number."""
        value = self.count(order)
        return ~(value >> 1) if value & 1 else value >> 1

    def real(self) -> float:
        """Read a float; OverflowError if it is too large."""
        return math.ldexp(self.signed(), self.signed())

    def texts(self, n_texts: int) -> list[str]:
        """Read ``n_texts`` texts."""
        swapped, text, texts = self.flag(), bytearray(), []
        for _ in range(n_texts):
            shared = self.count()
            require(shared <= min(len(text), _MAX_SHARED), "a text is malformed")
            del text[shared:]
            while (symbol := self.bits(5)) != _END:
                if symbol < _CAPITAL:
                    text.append(_LETTERS[symbol])
                elif symbol == _CAPITAL:
                    text.append(65 + self.bits(5))
                else:
                    text.append(
                        _SIGNS[self.bits(4)] if symbol == _SIGN else self.bits(8)
                    )
            spelt = text.swapcase() if swapped else text
            texts.append(spelt.decode(errors="surrogatepass"))
        return texts
