/* What tools/embed.py puts into the library at build time. */
#ifndef FG_BASE_EMBEDDED_H
#define FG_BASE_EMBEDDED_H

typedef struct fg_embedded_file {
    const char *path; /* The path is from the project's root. */
    const char *text;
} fg_embedded_file;

extern const fg_embedded_file fg_embedded_files[];
extern const int fg_embedded_count;

/* Gives the text of one of those files, or NULL. */
const char *fg_embedded_text(const char *path);

/* This changes whenever any source that shapes a kernel does. */
extern const char fg_generator_digest[];

#endif
