#include <lmdb.h>
#include <stdint.h>

typedef struct {
	uint32_t start, size;
} peer_span;

int peer_load(MDB_env *env, const char *keys, size_t width, const char *noise, const peer_span *spans,
              const uint32_t *rows, size_t n);
int peer_read(MDB_env *env, MDB_dbi dbi, const char *keys, size_t width, size_t n, char *out, size_t *size);
int peer_open_table(MDB_env *env, size_t width, int warm, MDB_dbi *dbi);
