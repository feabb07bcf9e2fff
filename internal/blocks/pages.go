package blocks

import (
	"bytes"
	"fmt"
	"io"
	"math"
)

// bbolt checks little of what it reads, and damage can crash or hang it. This file reads
// its pages (bbolt's internal/common describes them) and trusts nothing in them.
const (
	pageSize       = 4096
	pageHeaderSize = 16 // id u64, flags u16, count u16, overflow u32
	elementSize    = 16
	bucketSize     = 16 // root page u64, sequence u64; an inline leaf follows if the page is 0

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01

	maxDepth = 32
	// maxTreePages bounds a branch or leaf: our keys and values there are far below a page.
	maxTreePages = 4
)

// A walker reads the trees of one commit, and notes which pages it finds in use.
type walker struct {
	file io.ReaderAt
	meta meta
	used []uint64 // a bit for each page, or nil to keep no account
	sum  uint64   // of the pages claimed
	// lenient skips each subtree that is damaged, and counts it in skipped.
	lenient bool
	skipped int
}

func newWalker(file io.ReaderAt, m meta) *walker {
	return &walker{file: file, meta: m, used: make([]uint64, m.pages/64+1), sum: 2}
}

func (w *walker) inRange(first, count uint64) bool {
	return first >= 2 && first < w.meta.pages && count <= w.meta.pages-first
}

// claim marks a run of pages as used, which they must not be yet. That also rules out cycles.
func (w *walker) claim(first, count uint64) error {
	if !w.inRange(first, count) {
		return corrupt("a run of %d pages at page %d is outside the file", count, first)
	}
	w.sum += count
	for at, end := first, first+count; at < end && w.used != nil; at = at&^63 + 64 {
		mask := ^uint64(0) >> (64 - min(end-at, 64)) << (at % 64)
		if w.used[at/64]&mask != 0 {
			return corrupt("a page near page %d has two uses", at)
		}
		w.used[at/64] |= mask
	}
	return nil
}

// page reads and claims a page with its overflow, at most limit pages in all.
func (w *walker) page(id, limit uint64) ([]byte, error) {
	if !w.inRange(id, 1) {
		return nil, corrupt("page %d is outside the file", id)
	}
	p := make([]byte, pageSize)
	if _, err := w.file.ReadAt(p, int64(id)*pageSize); err != nil {
		return nil, err
	}
	count := uint64(le.Uint32(p[12:])) + 1
	if le.Uint64(p) != id || count > limit {
		return nil, corrupt("page %d has a bad header", id)
	}
	if err := w.claim(id, count); err != nil {
		return nil, err
	}
	if count == 1 {
		return p, nil
	}
	p = append(p, make([]byte, (count-1)*pageSize)...)
	_, err := w.file.ReadAt(p[pageSize:], int64(id+1)*pageSize)
	return p, err
}

type visitor func(key, value []byte, isBucket bool) error

// bucket visits, in key order, the entries of the bucket with this header.
func (w *walker) bucket(header []byte, visit visitor) error {
	if len(header) < bucketSize {
		return corrupt("a bucket header has %d bytes", len(header))
	}
	var last []byte
	ordered := func(key, value []byte, isBucket bool) error {
		if bytes.Compare(last, key) >= 0 {
			return corrupt("keys are out of order")
		}
		last = key
		return visit(key, value, isBucket)
	}
	if root := le.Uint64(header); root != 0 {
		return w.tree(root, nil, 0, ordered)
	}
	inline := header[bucketSize:]
	if len(inline) < pageHeaderSize || le.Uint64(inline) != 0 || le.Uint32(inline[12:]) != 0 {
		return corrupt("an inline bucket has a bad header")
	}
	return w.node(inline, nil, maxDepth, ordered)
}

// tree visits the subtree at a page, whose first key must be first unless that is nil.
func (w *walker) tree(id uint64, first []byte, depth int, visit visitor) error {
	p, err := w.page(id, maxTreePages)
	if err == nil {
		err = w.node(p, first, depth, visit)
	}
	return w.excuse(err)
}

func (w *walker) excuse(err error) error {
	if err != nil && w.lenient {
		w.skipped++
		return nil
	}
	return err
}

func (w *walker) node(p, first []byte, depth int, visit visitor) error {
	flags, count := le.Uint16(p[8:]), int(le.Uint16(p[10:]))
	bad := func() error { return corrupt("page %d is not a sound branch or leaf", le.Uint64(p)) }
	branch := flags == branchPage && count > 0 && depth < maxDepth
	next := pageHeaderSize + count*elementSize // bbolt packs keys and values in order
	if !branch && flags != leafPage || next > len(p) || count == 0 && first != nil {
		return bad()
	}
	for i := range count {
		at := pageHeaderSize + i*elementSize
		e := p[at:]
		kind, pos, keyLen, valueLen := le.Uint32(e), int(le.Uint32(e[4:])), int(le.Uint32(e[8:])), int(le.Uint32(e[12:]))
		if branch {
			kind, pos, keyLen, valueLen = 0, int(le.Uint32(e)), int(le.Uint32(e[4:])), 0
		}
		if at+pos != next || next+keyLen+valueLen > len(p) || kind > bucketFlag {
			return bad()
		}
		key, value := p[next:next+keyLen], p[next+keyLen:next+keyLen+valueLen]
		next += keyLen + valueLen
		var err error
		switch {
		case i == 0 && first != nil && !bytes.Equal(key, first):
			err = bad()
		case branch:
			err = w.tree(le.Uint64(e[8:]), key, depth+1, visit)
		default:
			err = visit(key, value, kind == bucketFlag)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// freePages reads the free list, which ascends.
func (w *walker) freePages() ([]uint64, error) {
	// The list is at most 8 bytes a page, and bbolt may round up.
	p, err := w.page(w.meta.freelist, w.meta.pages/(pageSize/8)+2)
	if err != nil {
		return nil, fmt.Errorf("free list: %w", err)
	}
	count, list := uint64(le.Uint16(p[10:])), p[pageHeaderSize:]
	if count == math.MaxUint16 {
		count, list = le.Uint64(list), list[8:]
	}
	if le.Uint16(p[8:]) != freelistPage || count > uint64(len(list)/8) {
		return nil, corrupt("the free list has a bad header")
	}
	ids := make([]uint64, count)
	for i := range ids {
		ids[i] = le.Uint64(list[8*i:])
	}
	return ids, nil
}

// freelist claims the free pages. Once all else is claimed, no page may be left over.
func (w *walker) freelist() error {
	ids, err := w.freePages()
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := w.claim(id, 1); err != nil {
			return fmt.Errorf("free list: %w", err)
		}
	}
	if w.sum != w.meta.pages {
		return corrupt("%d pages are neither used nor free", w.meta.pages-w.sum)
	}
	return nil
}

// leafHeader returns the bytes that precede a block in its leaf.
func leafHeader(a address) []byte {
	b := le.AppendUint64(make([]byte, 0, blockOffset), a.page)
	b = le.AppendUint32(le.AppendUint16(le.AppendUint16(b, leafPage), 1), uint32(a.pages()-1))
	b = le.AppendUint32(le.AppendUint32(b, 0), elementSize)
	b = le.AppendUint32(le.AppendUint32(b, idSize), max(a.ref.Size, minValueSize))
	return append(b, a.key()[:idSize]...)
}
