#include <string.h>

#include "peer_lmdb.h"

// Row numbers arrive big-endian. LMDB compares native integers faster.
static MDB_val key_at(const char *keys, size_t width, size_t i, size_t *number) {
	const char *key = keys + i * width;
	if (width != sizeof *number)
		return (MDB_val){width, (void *)key};
	memcpy(number, key, width);
	*number = __builtin_bswap64(*number);
	return (MDB_val){width, number};
}

static int begin(MDB_env *env, unsigned flags, size_t width, MDB_txn **txn, MDB_cursor **cursor) {
	MDB_dbi dbi;
	int rc = mdb_txn_begin(env, NULL, flags, txn);
	if (rc)
		return rc;
	if ((rc = mdb_dbi_open(*txn, NULL, width == sizeof(size_t) ? MDB_INTEGERKEY : 0, &dbi)) ||
	    (rc = mdb_cursor_open(*txn, dbi, cursor)))
		mdb_txn_abort(*txn);
	return rc;
}

// peer_load stores n records in one transaction. If they come in key order, by
// themselves or through the list of rows, it appends them.
int peer_load(MDB_env *env, const char *keys, size_t width, const char *noise, const peer_span *spans,
              const uint32_t *rows, size_t n) {
	MDB_txn *txn;
	MDB_cursor *cursor;
	int rc = begin(env, 0, width, &txn, &cursor);
	if (rc)
		return rc;
	unsigned flags = rows || width == sizeof(size_t) ? MDB_APPEND : MDB_NOOVERWRITE;
	for (size_t i = 0, number; i < n && !rc; i++) {
		size_t row = rows ? rows[i] : i;
		MDB_val key = key_at(keys, width, row, &number);
		MDB_val value = {spans[row].size, (void *)(noise + spans[row].start)};
		rc = mdb_cursor_put(cursor, &key, &value, flags);
	}
	if (rc) {
		mdb_txn_abort(txn);
		return rc;
	}
	return mdb_txn_commit(txn);
}

int peer_read(MDB_env *env, MDB_dbi dbi, const char *keys, size_t width, size_t n, char *out, size_t *size) {
	MDB_txn *txn;
	int rc = mdb_txn_begin(env, NULL, MDB_RDONLY, &txn);
	if (rc)
		return rc;
	size_t filled = 0;
	for (size_t i = 0, number; i < n; i++) {
		MDB_val key = key_at(keys, width, i, &number), value;
		if ((rc = mdb_get(txn, dbi, &key, &value)))
			break;
		memcpy(out + filled, value.mv_data, value.mv_size);
		filled += value.mv_size;
	}
	*size = filled;
	mdb_txn_abort(txn);
	return rc;
}

// peer_open_table finds the table, and with warm set touches every record.
int peer_open_table(MDB_env *env, size_t width, int warm, MDB_dbi *dbi) {
	MDB_txn *txn;
	MDB_cursor *cursor;
	MDB_val key, value;
	int rc = begin(env, MDB_RDONLY, width, &txn, &cursor);
	if (rc)
		return rc;
	*dbi = mdb_cursor_dbi(cursor);
	while (warm && !(rc = mdb_cursor_get(cursor, &key, &value, MDB_NEXT))) {
		volatile const char *data = value.mv_data;
		(void)data[0];
		(void)data[value.mv_size - 1];
	}
	mdb_cursor_close(cursor);
	mdb_txn_abort(txn);
	return rc == MDB_NOTFOUND ? 0 : rc;
}
