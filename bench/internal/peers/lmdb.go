package peers

/*
#cgo CFLAGS: -O3
#cgo LDFLAGS: -llmdb
#include <stdlib.h>
#include "peer_lmdb.h"
*/
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"
)

var (
	// LMDB has its loops in C, and pays for one cgo call a batch. It loads in one
	// transaction through a writable map, appends row numbers as integer keys,
	// and reads without locks.
	LMDB = Engine{Name: "LMDB", Open: openLMDB(0), Load: func(dir string, c *Corpus) error {
		return loadLMDB(dir, c, nil)
	}}

	// SortedLMDB sorts the keys and then appends, which needs all the records at hand.
	SortedLMDB = Engine{Name: "LMDB, sorting in memory first", Open: openLMDB(0), Load: func(dir string, c *Corpus) error {
		return loadLMDB(dir, c, inKeyOrder(c))
	}}

	// LargeLMDB is SortedLMDB without read-ahead, for a store larger than memory.
	LargeLMDB = Engine{Name: "LMDB", Open: openLMDB(C.MDB_NORDAHEAD), Load: SortedLMDB.Load}
)

type lmdbDB struct {
	env   *C.MDB_env
	dbi   C.MDB_dbi
	width C.size_t
}

func openLMDBWith(dir string, c *Corpus, flags C.uint) (*lmdbDB, error) {
	db := &lmdbDB{width: C.size_t(c.keyWidth)}
	var env *C.MDB_env
	if err := lmdbError(C.mdb_env_create(&env)); err != nil {
		return nil, err
	}
	db.env = env
	path := C.CString(dir)
	defer C.free(unsafe.Pointer(path))
	rc := C.mdb_env_set_mapsize(env, C.size_t(4*c.Bytes+1<<30))
	if rc == 0 {
		rc = C.mdb_env_open(env, path, flags|C.MDB_NOLOCK|C.MDB_NOTLS, 0o644)
	}
	if rc != 0 {
		C.mdb_env_close(env)
		return nil, lmdbError(rc)
	}
	return db, nil
}

func loadLMDB(dir string, c *Corpus, rows []uint32) error {
	db, err := openLMDBWith(dir, c, C.MDB_WRITEMAP|C.MDB_NOMEMINIT)
	if err != nil {
		return err
	}
	defer db.Close()
	rc := C.peer_load(db.env, chars(c.keys), db.width, chars(c.noise),
		(*C.peer_span)(unsafe.Pointer(&c.spans[0])), (*C.uint32_t)(unsafe.SliceData(rows)), C.size_t(c.Len()))
	var info C.MDB_envinfo
	if err := lmdbError(cmp.Or(rc, C.mdb_env_info(db.env, &info))); err != nil {
		return err
	}
	// A writable map leaves the file as long as the map.
	return os.Truncate(filepath.Join(dir, "data.mdb"), int64(info.me_last_pgno+1)*int64(os.Getpagesize()))
}

func openLMDB(flags C.uint) func(string, *Corpus) (DB, error) {
	return func(dir string, c *Corpus) (DB, error) {
		db, err := openLMDBWith(dir, c, C.MDB_RDONLY|flags)
		if err != nil {
			return nil, err
		}
		if err := lmdbError(C.peer_open_table(db.env, db.width, 0, &db.dbi)); err != nil {
			db.Close()
			return nil, err
		}
		return db, nil
	}
}

func (db *lmdbDB) Warm() error { return lmdbError(C.peer_open_table(db.env, db.width, 1, &db.dbi)) }

func (db *lmdbDB) Read(q Query, out []byte) (int, error) {
	var size C.size_t
	rc := C.peer_read(db.env, db.dbi, chars(q.keys), db.width, C.size_t(q.Len()), chars(out), &size)
	return int(size), lmdbError(rc)
}

func (db *lmdbDB) Close() error {
	C.mdb_env_close(db.env)
	return nil
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(&b[0])) }

func lmdbError(rc C.int) error {
	if rc == 0 {
		return nil
	}
	return fmt.Errorf("lmdb: %s", C.GoString(C.mdb_strerror(rc)))
}
