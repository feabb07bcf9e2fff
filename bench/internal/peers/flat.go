package peers

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Flat is the limit: records end to end in a mapped file, found by row number,
// with no keys and no checks.
var Flat = Engine{Name: "flat file", Load: loadFlat, Open: openFlat}

func loadFlat(dir string, c *Corpus) error {
	f, err := os.Create(filepath.Join(dir, "records"))
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 4<<20)
	for row := range c.Len() {
		if _, err := w.Write(c.Record(row)); err != nil {
			break // Flush returns it
		}
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close())
}

type flatDB struct {
	data    []byte
	size    int   // of each record, if all are alike
	offsets []int // otherwise
}

func openFlat(dir string, c *Corpus) (DB, error) {
	f, err := os.Open(filepath.Join(dir, "records"))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	db := &flatDB{size: c.MaxSize}
	if c.MinSize != c.MaxSize {
		db.offsets = make([]int, c.Len()+1)
		for row := range c.Len() {
			db.offsets[row+1] = db.offsets[row] + len(c.Record(row))
		}
	}
	db.data, err = unix.Mmap(int(f.Fd()), 0, c.Bytes, unix.PROT_READ, unix.MAP_SHARED)
	return db, err
}

func (db *flatDB) Warm() error {
	touch(db.data)
	return nil
}

func (db *flatDB) Read(q Query, out []byte) (n int, err error) {
	for _, row := range q.rows {
		if db.offsets == nil {
			n += copy(out[n:], db.data[int(row)*db.size:][:db.size])
		} else {
			n += copy(out[n:], db.data[db.offsets[row]:db.offsets[row+1]])
		}
	}
	return n, nil
}

func (db *flatDB) Close() error { return unix.Munmap(db.data) }

// touch reads from each page of data.
//
//go:noinline
func touch(data []byte) byte {
	sum := data[len(data)-1]
	for i := 0; i < len(data); i += 4096 {
		sum += data[i]
	}
	return sum
}
