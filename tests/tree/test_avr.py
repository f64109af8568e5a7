"""The C source on a simulated ATmega328P, the Arduino Uno's processor."""

import re
import shutil
import subprocess
from string import Template

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestClassifier

from skdiversity.compression import CompressedClassifier
from tests.tree.models import case, expected

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("avr-gcc", "avr-g++", "simavr"))),
    reason="needs gcc-avr, avr-libc and simavr",
)

# Free RAM is painted first, so the deepest that the stack has been shows at the end.
SKETCH = Template("""
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdlib.h>
#include <string.h>

int model_classify(const float *row);
void model_predict(const float *row, float *out);
static const uint32_t rows[][$width] PROGMEM = {$rows};
extern unsigned char __heap_start;

static void put(char letter) { while (!(UCSR0A & 1 << UDRE0)); UDR0 = letter; }

static void print(uint32_t number)
{
    char text[11], *letter = ultoa(number, text, 10);
    put('<');
    while (*letter) put(*letter++);
    put('>');
    put('\\n');
}

int main(void)
{
    unsigned char *byte;
    float row[$width];
    union { float value; uint32_t bits; } out;
    UCSR0B = 1 << TXEN0;
    for (byte = &__heap_start; byte < (unsigned char *)SP; byte++)
        *(volatile unsigned char *)byte = 0xa5;
    for (unsigned i = 0; i < sizeof rows / sizeof row; i++) {
        memcpy_P(row, rows[i], sizeof row);
        $call;
        print(out.bits);
    }
    for (byte = &__heap_start; *byte == 0xa5; byte++);
    print(RAMEND + 1 - RAMSTART - (byte - &__heap_start));
    cli();
    sleep_mode();
}
""")
BUILD = ["-Os", "-mmcu=atmega328p", "-Wall", "-Wextra", "-Werror"]


def run(command, folder):
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=120
    )


def simulate(model, X, call, folder, compiler=("avr-gcc", "-std=c99")):
    """Return the 32 bits that ``call`` gives for each row, and the RAM used."""
    words = model.encode(X).view(np.uint32).tolist()
    rows = ",".join("{" + ",".join(f"{w}UL" for w in row) + "}" for row in words)
    sketch = SKETCH.substitute(width=X.shape[1], rows=rows, call=call)
    (folder / "main.c").write_text(sketch)
    (folder / "model.c").write_text(model.to_c())
    for command in (
        [*compiler, *BUILD, "-c", "model.c"],
        [
            "avr-gcc",
            "-std=gnu99",
            *BUILD[:2],
            "main.c",
            "model.o",
            "-lm",
            "-o",
            "a.elf",
        ],
    ):
        assert (done := run(command, folder)).returncode == 0, done.stderr
    done = run(["simavr", "-m", "atmega328p", "-f", "16000000", "a.elf"], folder)
    *results, ram = map(int, re.findall(r"<(\d+)>", done.stdout + done.stderr))
    return np.array(results, np.uint32), ram


@pytest.mark.filterwarnings("ignore:.*falls short")
def test_a_model_of_8_kb_gives_python_s_labels_in_under_1_kb_of_ram(tmp_path):
    X, y = make_friedman1(560, noise=1, random_state=0)
    forest = RandomForestClassifier(10, random_state=0)
    forest.fit(X[:500], np.digitize(y[:500], [12, 17]))
    small = CompressedClassifier(forest, 8000, refit=False, random_state=0).fit(X[:500])
    X[500::7, 3] = np.nan
    call = "out.bits = model_classify(row)"
    labels, ram = simulate(small.model_, X[500:], call, tmp_path)
    assert small.n_bytes_ > 7800
    assert_array_equal(labels, small.predict(X[500:]))
    assert 100 < ram < 1000


@pytest.mark.parametrize("name", ["regression", "log link"])
def test_values_from_categories_and_extreme_thresholds_as_a_sketch_s_cpp(
    name, tmp_path
):
    (model, X, _), compiler = case(name), ("avr-g++", "-std=gnu++11", "-xc++")
    call = "model_predict(row, &out.value)"
    values, _ = simulate(model, X[:100], call, tmp_path, compiler)
    assert_allclose(values.view(np.float32), expected(name)[0][:100], rtol=1e-5)


@pytest.mark.parametrize("name", ["double", "offset"])
def test_a_model_that_needs_64_bits_does_not_compile(name, tmp_path):
    (tmp_path / "model.c").write_text(case(name).model.to_c())
    done = run(["avr-gcc", "-std=c99", *BUILD, "-c", "model.c"], tmp_path)
    assert done.returncode
    assert "double has 32 bits here. Subtract a constant" in done.stderr
