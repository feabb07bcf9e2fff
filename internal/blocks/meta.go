package blocks

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"

	"github.com/samplestore/samplestore/internal/errs"
)

// bbolt's two meta pages each have a page header and then
//
//	magic u32 | version u32 | page size u32 | flags u32 | root bucket | free list u64 | pages u64 | txid u64 | FNV-1a u64
//
// Transaction n is written to page n%2, and bbolt uses the newer one that is intact.
const (
	boltMagic   = 0xed0cdaed
	boltVersion = 2
	metaPage    = 0x04
	metaTxid    = 48
	metaSum     = 56
)

// A source is a store's file, or a test's bytes.
type source interface {
	io.ReaderAt
	Stat() (fs.FileInfo, error)
}

// meta is what matters of the meta pages.
type meta struct {
	root, freelist, pages, txid uint64

	record   [metaSum]byte
	intact   int  // how many of the two are
	mirrored bool // whether both describe the same pages
}

func metaChecksum(record []byte) uint64 {
	sum := fnv.New64a()
	sum.Write(record[:metaSum])
	return sum.Sum64()
}

// readMeta returns the meta that bbolt will use. If the file is cut short, it returns that beside the error.
func readMeta(file source) (m meta, err error) {
	both := make([]byte, 2*pageSize)
	if _, err := file.ReadAt(both, 0); err != nil && !errors.Is(err, io.EOF) {
		return m, err
	}
	info, err := file.Stat() // after the read, since a writer may be growing the file
	if err != nil {
		return m, err
	}
	first, second := both[pageHeaderSize:], both[pageSize+pageHeaderSize:]
	for _, b := range [][]byte{first, second} {
		if le.Uint32(b) != boltMagic || le.Uint64(b[metaSum:]) != metaChecksum(b) {
			continue
		}
		if le.Uint32(b[4:]) != boltVersion || le.Uint32(b[8:]) != pageSize {
			return meta{}, notStore("it is a bbolt file of another program")
		}
		m.intact++
		if m.intact == 1 || le.Uint64(b[metaTxid:]) > m.txid {
			m.root, m.freelist, m.pages, m.txid = le.Uint64(b[16:]), le.Uint64(b[32:]), le.Uint64(b[40:]), le.Uint64(b[metaTxid:])
			m.record = [metaSum]byte(b)
		}
	}
	m.mirrored = m.intact == 2 && bytes.Equal(first[:metaTxid], second[:metaTxid])
	switch size := info.Size(); {
	case size == 0:
		return m, notStore("it is empty")
	case le.Uint32(first) != boltMagic && le.Uint32(second) != boltMagic:
		return m, notStore("it has no bbolt header")
	case m.intact == 0:
		return m, corrupt("both meta pages fail their checksums")
	case m.pages > uint64(size)/pageSize:
		return m, corrupt("the file is cut short, to %d bytes of %d", size, m.pages*pageSize)
	}
	return m, nil
}

// notStore is also ErrCorrupt, because a store that lost its first pages looks the same.
func notStore(why string) error {
	return fmt.Errorf("%w: %s, or has %w", ErrNotStore, why, errs.ErrCorrupt)
}

// mirror durably copies the last transaction's meta over the one before, under that one's number.
// Damage to either page then cannot bring back an older root. Unlike an empty transaction,
// this takes one sync and no new page, so it also works on a full disk.
func (f *File) mirror() error {
	m, err := readMeta(f.file)
	if err != nil || m.mirrored {
		return err
	}
	txid := m.txid - 1
	page := le.AppendUint64(le.AppendUint64(make([]byte, 0, pageSize), txid%2), metaPage)
	page = le.AppendUint64(append(page, m.record[:metaTxid]...), txid)
	page = le.AppendUint64(page, metaChecksum(page[pageHeaderSize:]))
	if _, err := f.file.WriteAt(page[:pageSize], int64(txid%2)*pageSize); err != nil || f.db.NoSync {
		return err
	}
	return f.db.Sync()
}
