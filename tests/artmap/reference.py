"""Fuzzy ARTMAP as the textbook states it, one Python float at a time."""


def size(values):
    total = 0.0
    for value in values:  # the built-in sum compensates for rounding in Python 3.12
        total += value
    return total


def code(row):
    return [float(a) for a in row] + [1.0 - float(a) for a in row]


class NaiveARTMAP:
    def __init__(self):
        self.weights, self.labels = [], []

    def choices(self, A, choice):
        return [size(map(min, A, w)) / (choice + size(w)) for w in self.weights]

    def learn(
        self,
        X,
        y,
        *,
        vigilance,
        choice,
        learning_rate,
        match_tracking,
        uncommitted_node=False,
    ):
        beta = learning_rate
        for row, label in zip(X, y, strict=True):
            A, d, rho = code(row), len(row), vigilance
            T = self.choices(A, choice)
            found = None
            for j in sorted(range(len(T)), key=lambda j: -T[j]):
                if uncommitted_node and T[j] < d / (choice + 2 * d):
                    break
                match = size(map(min, A, self.weights[j])) / d
                if match >= rho:
                    if self.labels[j] == label:
                        found = j
                        break
                    rho = match + match_tracking
            if found is None:
                self.weights.append(A)
                self.labels.append(label)
            else:
                self.weights[found] = [
                    beta * min(a, w) + (1.0 - beta) * w
                    for a, w in zip(A, self.weights[found], strict=True)
                ]
        return self

    def predict(self, X, choice):
        rows = (self.choices(code(row), choice) for row in X)
        return [self.labels[T.index(max(T))] for T in rows]
