#include "core/text.h"

#include <errno.h>
#include <iconv.h>
#include <wchar.h>

bool qp_is_utf8(const char *text, size_t length) {
    /* Most text is ASCII, which needs no decoder and so no memory. */
    for (; length && (unsigned char)*text < 0x80; length--)
        text++;
    if (!length)
        return true;
    /* This conversion is built into the C library, and needs no locale. */
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)decoder == -1)
        return false;
    char *input = (char *)text;
    bool valid = true;
    while (valid && length) {
        wchar_t decoded[256];
        char *output = (char *)decoded;
        size_t room = sizeof decoded;
        valid = iconv(decoder, &input, &length, &output, &room) != (size_t)-1 || errno == E2BIG;
        for (const wchar_t *character = decoded; (const char *)character < output; character++)
            valid &= *character <= 0x10ffff;
    }
    iconv_close(decoder);
    return valid;
}

bool qp_is_contained_path(const char *path) {
    if (strchr(path, '\\'))
        return false;
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

bool qp_ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), wanted = strlen(ending);
    return length >= wanted && strcmp(text + length - wanted, ending) == 0;
}

const char *qp_last_part(const char *text, char separator) {
    const char *last = strrchr(text, separator);
    return last ? last + 1 : text;
}
