#include "core/error.h"

#include <qplanes/file.h>

#include <ctype.h>
#include <strings.h>

/* strtod would take the decimal point from the caller's locale. */
static const char *read_decimal(const char *text, double *out) {
    double divisor = 1;
    for (*out = 0; isdigit((unsigned char)*text); text++)
        *out = *out * 10 + (*text - '0');
    for (text += *text == '.'; isdigit((unsigned char)*text); text++) {
        *out = *out * 10 + (*text - '0');
        divisor *= 10;
    }
    *out /= divisor;
    return text + strspn(text, " ");
}

qp_status qp_parse_size(const char *text, int64_t *out, qp_error *error) {
    static const char prefixes[] = "kmgt";
    double size;
    const char *unit = read_decimal(text, &size);
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    unit += prefix != NULL;
    bool is_binary = prefix && strcasecmp(unit, "iB") == 0;
    for (const char *at = prefixes; prefix && at <= prefix; at++)
        size *= is_binary ? 1024 : 1000;
    if (!(size >= 1 && size < 0x1p62) || !(is_binary || !*unit || strcasecmp(unit, "B") == 0))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, QP_NAME " is not a size, such as 5GB or 512MiB",
                       text);
    *out = (int64_t)(size + 0.001);
    return QP_OK;
}
