"""A reader that follows "The file" in doc/compact_model.rst, and shares no code."""

import math
import re
import zlib
from fractions import Fraction

import numpy as np


def normal_form(text):
    text = " ".join(text.casefold().split())
    text = {"true": "1", "false": "0"}.get(text, text)
    if not re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?", text):
        return text
    return text[0] == "-", Fraction(text)


class Reader:
    def __init__(self, data):
        assert data[:4] in (b"SKD\x01", b"SKD\x02")
        self.version = data[3]
        assert int.from_bytes(data[-4:], "little") == zlib.crc32(data[:-4])
        self.rest = iter([byte >> 7 - i & 1 for byte in data[4:-4] for i in range(8)])
        self.read_outputs()
        self.read_columns()
        self.read_trees()
        rest, self.log_link, self.absent_is_missing = list(self.rest), 0, 0
        if self.version == 2 and any(rest):
            self.log_link, self.absent_is_missing, *rest = rest
        assert rest in [[0] * n for n in range(8)]

    def bits(self, n):
        return sum(next(self.rest) * 2**i for i in reversed(range(n)))

    def flag(self):
        return self.bits(1) == 1

    def below(self, n):
        k = math.floor(math.log2(n))
        u, v = 2 ** (k + 1) - n, self.bits(k)
        return v if v < u else 2 * v + self.bits(1) - u

    def count(self, k=0):
        z = 0
        while not self.flag():
            z += 1
        return 2 ** (z + k) + self.bits(z + k) - 2**k

    def signed(self, k=0):
        v = self.count(k)
        return v // 2 if v % 2 == 0 else -(v + 1) // 2

    def real(self):
        return float(self.signed() * Fraction(2) ** self.signed())

    def texts(self, n):
        swap, found = self.flag(), [b""]
        for _ in range(n):
            text = found[-1][: self.count()]
            while (symbol := self.bits(5)) != 31:
                if symbol == 28:
                    text += bytes([65 + self.bits(5)])
                elif symbol == 29:
                    text += "0123456789-./:()"[self.bits(4)].encode()
                elif symbol == 30:
                    text += bytes([self.bits(8)])
                else:
                    text += "abcdefghijklmnopqrstuvwxyz_ "[symbol].encode()
            found.append(text)
        return [
            (text.swapcase() if swap else text).decode(errors="surrogatepass")
            for text in found[1:]
        ]

    def read_outputs(self):
        classifier, n = self.flag(), self.count() + 1
        self.labels, self.cutoff, self.bounds = None, None, (-math.inf, math.inf)
        if classifier:
            self.flag()
            (self.type,) = self.texts(1)
            if self.type in ("U", "S"):
                self.labels = self.texts(n)
            elif self.type[0] == "f":
                self.labels = [self.real() for _ in range(n)]
            else:
                self.labels = (
                    np.cumsum([self.signed() + 1 for _ in range(n)]) - 1
                ).tolist()
            if n == 2:
                n, self.cutoff = 1, self.real()
        elif self.flag():
            self.bounds = self.real(), self.real()
        e, k = self.signed(1), self.count(1)
        self.bias = [self.signed(k) * 2.0**e for _ in range(n)]

    def read_columns(self):
        self.n_features = self.count() + 1
        n_used = self.below(self.n_features + 1)
        self.fingerprint, self.names = None, None
        if self.flag():
            self.fingerprint = self.bits(32)
            if self.flag():
                self.names = self.texts(n_used)
        self.conditions, self.kinds, self.categories, position = [], {}, {}, -1
        for _ in range(n_used):
            position += self.count() + 1
            self.kinds[position], n = self.count(), self.count() + 1
            assert self.kinds[position] <= 3 + self.version
            is_set = self.kinds[position] == 1
            own = self.sets(position, n) if is_set else self.thresholds(n)
            self.conditions += [(position, *condition) for condition in own]

    def thresholds(self, n):
        if self.flag():
            r = self.below(n + 1)
            missing = [True] * r + [False] * (n - r)
        else:
            missing = [self.flag() for _ in range(n)]
        n_infinite, values = self.count(), []
        if n > n_infinite:
            e, d = self.signed(1), self.count(1) + 1
            points = [self.signed(d - 1)]
            k = self.count(1) if n - n_infinite > 1 else None
            while len(points) < n - n_infinite:
                points.append(points[-1] + self.count(k))
            for i in points:
                s = max(0, abs(i) // 2 ** (d - 1) - 1)
                size = (abs(i) - s * 2 ** (d - 1)) * Fraction(2) ** (e + s)
                values.append(float(-size if i < 0 else size))
        return list(zip(missing, values + [math.inf] * n_infinite, strict=True))

    def sets(self, position, n):
        c = self.count()
        categories, found = self.texts(c), []
        self.categories[position] = categories
        for _ in range(n):
            missing, members = self.flag(), set()
            if self.flag():
                m, code = self.count(), -1
                for _ in range(m):
                    code += 1 + self.count((c // (4 * m)).bit_length())
                    members.add(categories[code])
            else:
                members = {category for category in categories if self.flag()}
            found.append((missing, members))
        return found

    def read_trees(self):
        self.trees, n, q, w, m = [], len(self.bias), 0, 0, 0
        for _ in range(self.count()):
            q, w, m = (
                q + self.signed(),
                w + self.signed(),
                m + (n > 1 and self.signed()),
            )
            step = (4 + q % 4) * 2.0 ** (q // 4 - 2)
            nodes = [{"children": [{}, {}]}]
            nodes += nodes[0]["children"]
            for i, node in enumerate(nodes):
                if i and self.flag():
                    node["children"] = [{}, {}]
                    nodes += node["children"]
            for node in nodes:
                if "children" in node:
                    node["condition"] = self.conditions[
                        self.below(len(self.conditions))
                    ]
            leaves = [node for node in nodes if "children" not in node]
            for leaf in leaves:
                whole = [self.bits(w) - 2 ** (w - 1) for _ in range(m or n)]
                leaf["values"] = [step * value for value in whole]
            for leaf in leaves:
                leaf["to"] = [self.below(n) for _ in range(m)] or range(n)
            self.trees.append(nodes[0])

    def category(self, position, text):
        listed = self.categories[position]
        if text in listed or self.version == 1:
            return text
        alike = [one for one in listed if normal_form(one) == normal_form(text)]
        return alike[0] if len(alike) == 1 else None

    def predict(self, rows):
        """Return a regressor's values."""
        scores = np.array(self.scores(rows))
        with np.errstate(over="ignore"):
            return (np.exp(scores) if self.log_link else scores).clip(*self.bounds)

    def scores(self, rows):
        with np.errstate(over="ignore"):
            single = all(
                float(np.float32(test)) == test
                for _, _, test in self.conditions
                if isinstance(test, float)
            )
            return [self.score(row, np.float32 if single else float) for row in rows]

    def score(self, row, precision):
        scores = list(self.bias)
        for node in self.trees:
            while "children" in node:
                position, missing, test = node["condition"]
                x = row[position]
                if x is None or x != x:
                    right = missing
                elif isinstance(test, set):
                    right = self.category(position, x) in test
                else:
                    right = float(precision(x)) > test
                node = node["children"][right]
            for output, value in zip(node["to"], node["values"], strict=True):
                scores[output] += value
        return scores
