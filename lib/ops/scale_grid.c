/* Chooses the 255 scales that a tensor's groups share. */
#include "ops/quantizer.h"

#include <math.h>

enum { LEAST_PER_OCTAVE = 2 };

/* With levels a fifth of an octave apart, the error has grown by a few percent. */
static const double worst_mean_square_spacing = 1.0 / 25;

/* Half of the total goes by each octave's share of the groups, so that small rows stay accurate,
 * and half by its share of the squared error. */
static void weigh_octaves(const qp_survey *survey, double *weights) {
    double groups = 0, energy = 0;
    for (int octave = 0; octave < QP_OCTAVES; octave++) {
        groups += (double)survey->scales[octave];
        weights[octave] =
            survey->scales[octave] ? ldexp((double)survey->scales[octave], 2 * octave) : 0;
        energy += weights[octave];
    }
    for (int octave = 0; octave < QP_OCTAVES; octave++)
        if (survey->scales[octave])
            weights[octave] =
                ((double)survey->scales[octave] / groups + weights[octave] / energy) / 2;
}

static double loss(double weight, int levels) {
    return weight / (levels * levels);
}

static double gain_of_one_more(double weight, int levels) {
    return loss(weight, levels) - loss(weight, levels + 1);
}

/* A level that rounded down would clip the groups that it is meant to cover. */
static float round_up(double value) {
    int exponent, digits = FLT_MANT_DIG - __builtin_popcount(QP_SPARE_SCALE_BITS);
    double fraction = frexp(value, &exponent);
    value = ldexp(ceil(ldexp(fraction, digits)), exponent - digits);
    float nearest = (float)value;
    return nearest < value ? nextafterf(nearest, INFINITY) : nearest;
}

static void fill_levels(qp_scale_grid *grid) {
    int next = 1;
    for (int octave = 0; octave < QP_OCTAVES; octave++) {
        int count = grid->count[octave];
        double bottom = count ? ldexp(1, octave + QP_LOWEST_OCTAVE) : 0;
        grid->first[octave] = next;
        for (int i = 1; i <= count; i++)
            grid->levels[next++] = round_up(bottom + bottom * i / count);
    }
    for (; next < QP_MAX_LEVELS; next++)
        grid->levels[next] = 1;
}

bool qp_build_scale_grid(const qp_survey *survey, qp_scale_grid *grid) {
    *grid = (qp_scale_grid){0};
    double weights[QP_OCTAVES], gains[QP_OCTAVES];
    weigh_octaves(survey, weights);
    int used[QP_OCTAVES], used_count = 0;
    for (int octave = 0; octave < QP_OCTAVES; octave++)
        if (survey->scales[octave]) {
            gains[used_count] = gain_of_one_more(weights[octave], LEAST_PER_OCTAVE);
            used[used_count++] = octave;
            grid->count[octave] = LEAST_PER_OCTAVE;
        }
    int spare = QP_MAX_LEVELS - 1 - used_count * LEAST_PER_OCTAVE;
    if (spare < 0 || survey->out_of_range)
        return false;
    for (; used_count && spare; spare--) {
        int best = 0;
        for (int i = 1; i < used_count; i++)
            best = gains[i] > gains[best] ? i : best;
        gains[best] = gain_of_one_more(weights[used[best]], ++grid->count[used[best]]);
    }
    double total = 0;
    for (int i = 0; i < used_count; i++)
        total += loss(weights[used[i]], grid->count[used[i]]);
    fill_levels(grid);
    return total <= worst_mean_square_spacing;
}
