/* ${name}: a sum of trees, written by skdiversity's CompactModel.to_c.
 * It is C99 and C++, uses no heap, changes no static data, and links with -lm.
 * To call it from C++, declare its functions extern "C".
 *
${usage}
 */

#include <float.h>
#include <math.h>
#include <stdint.h>
#ifdef __AVR__
#include <avr/pgmspace.h>
#endif

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Missing values need NaN. Compile this file with -fno-finite-math-only."
#endif
${check}
enum {
    ${name}_n_scores = ${n_scores},
    ${name}_n_classes = ${n_classes}, /* 0 in a regressor */
    ${name}_condition_bits = ${condition_bits},
    ${name}_output_bits = ${output_bits}
};

/* The conditions and the bias, coded as in the model's file, then the trees. */
#ifdef __AVR__
PROGMEM /* or the table would be copied to RAM */
#endif
static const unsigned char ${name}_data[] = {
${data}
};

static uint32_t ${name}_byte(uint32_t index)
{
#ifdef __AVR__
    return pgm_read_byte(${name}_data + index);
#else
    return ${name}_data[index];
#endif
}

/* The number in the `width` bits, at most 24, that start at bit `at`. */
static uint32_t ${name}_peek(uint32_t at, int width)
{
    uint32_t first = at >> 3;
#ifdef __AVR__
    uint32_t word = __builtin_bswap32(pgm_read_dword(${name}_data + first));
#else
    const unsigned char *byte = ${name}_data + first;
    uint32_t word = (uint32_t)byte[0] << 24 | (uint32_t)byte[1] << 16 |
                    (uint32_t)byte[2] << 8 | byte[3];
#endif
    return (uint32_t)(word << (at & 7)) >> 8 >> (24 - width);
}

/* Read a number of `width` bits, modulo 2^64, and move on. */
static uint64_t ${name}_bits(uint32_t *at, int width)
{
    uint64_t value = 0;
    while (width > 0) {
        int part = width < 24 ? width : 24;
        value = value << part | ${name}_peek(*at, part);
        *at += (uint32_t)part;
        width -= part;
    }
    return value;
}

/* Read a number from 0 up, in the exponential Golomb code. */
static uint64_t ${name}_count(uint32_t *at, int order)
{
    int width = order + 1;
    for (; !(${name}_byte(*at >> 3) & 128u >> (*at & 7)); ++*at) width++;
    return ${name}_bits(at, width) - ((uint64_t)1 << order);
}

static int64_t ${name}_signed(uint32_t *at, int order)
{
    uint64_t value = ${name}_count(at, order);
    return value & 1 ? -(int64_t)(value >> 1) - 1 : (int64_t)(value >> 1);
}

static int ${name}_bit_length(uint32_t value)
{
    int length = 0;
    for (; value; value >>= 1) length++;
    return length;
}

/* The number of ones among the bits from `at` to `end`. */
static uint32_t ${name}_ones(uint32_t at, uint32_t end)
{
    uint32_t total = 0;
    for (; at < end; at += 24) {
        uint32_t word = ${name}_peek(at, end - at < 24 ? (int)(end - at) : 24);
        word -= word >> 1 & 0x555555;
        word = (word & 0x333333) + (word >> 2 & 0x333333);
        word = (word + (word >> 4)) & 0x0f0f0f;
        total += (word + (word >> 8) + (word >> 16)) & 0xff;
    }
    return total;
}

static void ${name}_answer(unsigned char *answers, uint32_t condition, int yes)
{
    answers[condition >> 3] |= (unsigned char)(yes << (condition & 7));
}

/* The number of the first point at or above x on a grid of thresholds. */
static int64_t ${name}_grid_index(double x, int exponent, int digits)
{
    int shift;
    double units;
    int64_t index;
    if (isinf(x)) return x > 0 ? 0x7fffffffffffffffLL : -0x7fffffffffffffffLL;
    if (!(x < 0 || x > 0)) return 0;
    frexp(x, &shift);
    shift = shift > exponent + digits ? shift - exponent - digits : 0;
    units = ldexp(fabs(x), -exponent - shift);
    units = x < 0 ? floor(units) : units < 1 ? 1 : ceil(units);
    index = ((int64_t)shift << (digits - 1)) + (int64_t)units;
    return x < 0 ? -index : index;
}

/* Answer the n conditions on a column of numbers. */
static void ${name}_thresholds(
    uint32_t *at, double x, uint32_t first, uint32_t n, unsigned char *answers)
{
    int ordered = (int)${name}_bits(at, 1), order = 0;
    uint32_t directions = *at, n_right = 0, n_finite, i;
    if (ordered) {
        int width = ${name}_bit_length(n + 1);
        uint32_t n_short = ((uint32_t)1 << width) - (n + 1);
        n_right = (uint32_t)${name}_bits(at, width - 1);
        if (n_right >= n_short)
            n_right = 2 * n_right + (uint32_t)${name}_bits(at, 1) - n_short;
    } else {
        *at += n;
    }
    n_finite = n - (uint32_t)${name}_count(at, 0);
    if (n_finite) {
        int exponent = (int)${name}_signed(at, 1);
        int digits = (int)${name}_count(at, 1) + 1;
        int64_t lowest = ${name}_signed(at, digits - 1);
        int64_t index = isnan(x) ? lowest : ${name}_grid_index(x, exponent, digits);
        uint64_t above = index > lowest ? (uint64_t)index - (uint64_t)lowest : 0;
        uint64_t threshold = 0;
        if (n_finite > 1) order = (int)${name}_count(at, 1);
        for (i = 0; i < n_finite; i++) {
            if (i) threshold += ${name}_count(at, order);
            ${name}_answer(answers, first + i, above > threshold);
        }
    }
    for (i = 0; isnan(x) && i < n; i++) {
        int right = ordered ? i < n_right : (int)${name}_peek(directions + i, 1);
        ${name}_answer(answers, first + i, right);
    }
}

/* Answer the n conditions on a column of categories. */
static void ${name}_sets(
    uint32_t *at, double x, uint32_t first, uint32_t n, unsigned char *answers)
{
    uint32_t size = (uint32_t)${name}_count(at, 0), i;
    uint32_t code = x >= 0 && x < size && floor(x) >= x ? (uint32_t)x : size;
    for (i = 0; i < n; i++) {
        int missing_right = (int)${name}_bits(at, 1), member = 0;
        if (${name}_bits(at, 1)) {
            uint32_t left = (uint32_t)${name}_count(at, 0), next = 0;
            int order = left ? ${name}_bit_length(size / left / 4) : 0;
            for (; left; left--) {
                next += (uint32_t)${name}_count(at, order) + 1;
                member |= next == code + 1;
            }
        } else {
            member = code < size && ${name}_peek(*at + code, 1);
            *at += size;
        }
        ${name}_answer(answers, first + i, isnan(x) ? missing_right : member);
    }
}

/* Add up the trees for a row. */
static void ${name}_scores(const ${row_type} *row, double *scores)
{
    unsigned char answers[${answer_bytes}] = {0}; /* a bit for each condition */
    uint32_t at = 0, first = 0, column = 0, left, k;
    int32_t step = 4 * 1100, n_entries = 0; /* the offset keeps step positive */
    int width = 0, exponent, order;

    for (left = (uint32_t)${name}_count(&at, 0); left; left--, column++) {
        uint32_t n;
        double x;
        column += (uint32_t)${name}_count(&at, 0);
        x = (double)row[column];
        n = (uint32_t)${name}_count(&at, 0) + 1;
        if (${name}_bits(&at, 1)) ${name}_sets(&at, x, first, n, answers);
        else ${name}_thresholds(&at, x, first, n, answers);
        first += n;
    }

    exponent = (int)${name}_signed(&at, 1);
    order = (int)${name}_count(&at, 1);
    for (k = 0; k < ${name}_n_scores; k++)
        scores[k] = ldexp((double)${name}_signed(&at, order), exponent);

    for (left = (uint32_t)${name}_count(&at, 0); left; left--) {
        uint32_t n_splits, n_values, shape, conditions, split = 0, node = 0, leaf;
        int output_bits;
        double unit;
        step += (int32_t)${name}_signed(&at, 0);
        width += (int)${name}_signed(&at, 0);
        if (${name}_n_scores > 1) n_entries += (int32_t)${name}_signed(&at, 0);
        n_splits = (uint32_t)${name}_count(&at, 0) + 1;
        n_values = n_entries ? (uint32_t)n_entries : (uint32_t)${name}_n_scores;
        output_bits = n_entries ? (int)${name}_output_bits : 0;
        unit = ldexp((double)(4 + step % 4), (int)(step / 4 - 1102));

        /* Nodes below the root are in level order, with a one for each split. So the
         * children of split s are nodes 2s and 2s + 1. */
        shape = at;
        conditions = shape + 2 * n_splits;
        for (;;) {
            uint32_t condition, child;
            at = conditions + split * ${name}_condition_bits;
            condition = (uint32_t)${name}_bits(&at, ${name}_condition_bits);
            child = 2 * split + ((uint32_t)answers[condition >> 3] >> (condition & 7) & 1);
            split += ${name}_ones(shape + node, shape + child + 1);
            node = child + 1;
            if (!${name}_peek(shape + child, 1)) break;
        }
        leaf = node - 1 - split;

        at = conditions + n_splits * ${name}_condition_bits;
        at += leaf * n_values * (uint32_t)(width + output_bits);
        for (k = 0; k < n_values; k++) {
            int32_t value = (int32_t)${name}_bits(&at, width) - ((int32_t)1 << (width - 1));
            scores[n_entries ? ${name}_bits(&at, output_bits) : k] += unit * value;
        }
        at += (n_splits - leaf) * n_values * (uint32_t)(width + output_bits);
    }
}

/* Write the probabilities or values; return the index of the class, or 0. */
static int ${name}_run(const ${row_type} *row, ${out_type} *out)
{
    double scores[${name}_n_scores], total = 0;
    int best = 0, k;
    ${name}_scores(row, scores);
    for (k = 0; k < ${name}_n_scores; k++)
        if (scores[k] > scores[best]) best = k;
    if (${name}_n_classes == 0) {
        for (k = 0; k < ${name}_n_scores; k++)
            out[k] = (${out_type})fmin(fmax(${value}, ${low}), ${high});
        return 0;
    }
    if (${name}_n_classes == 2) {
        for (k = 0; k < ${name}_n_classes; k++)
            out[k] = (float)(1 / (1 + exp(k ? -scores[0] : scores[0])));
        return scores[0] > ${cutoff};
    }
    for (k = 0; k < ${name}_n_scores; k++) total += exp(scores[k] - scores[best]);
    for (k = 0; k < ${name}_n_scores; k++)
        out[k] = (float)(exp(scores[k] - scores[best]) / total);
    return best;
}

#ifdef __cplusplus
extern "C" {
#endif
${functions}
#ifdef __cplusplus
}
#endif
