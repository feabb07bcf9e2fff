package blocks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// Remains is what can be found in a file, however damaged. Its File is read-only.
type Remains struct {
	*File
	// RootLost says that the root pointer could not be read, so that Root is zero.
	RootLost bool
	// Blocks lists the blocks not known to have been deleted, oldest first.
	Blocks []Ref
}

// Scavenge opens a file for salvage. It takes what it can from bbolt's tree, and finds the other blocks by their headers.
func Scavenge(ctx context.Context, path string, timeout time.Duration) (r Remains, err error) {
	r.File, err = whileLocked(timeout, func(time.Time) (*File, error) {
		f, err := openRegular(path, os.O_RDONLY)
		if err != nil {
			return nil, err
		}
		err = f.lock()
		if err == nil {
			r.RootLost, r.Blocks, err = f.scavenge(ctx)
		}
		return f.opened(err)
	})
	return r, err
}

func (f *File) scavenge(ctx context.Context) (rootLost bool, refs []Ref, err error) {
	info, err := f.file.Stat()
	if err != nil {
		return false, nil, err
	}
	m, metaErr := readMeta(f.file)
	m.pages = uint64(info.Size()) / pageSize
	w, s := newWalker(f.file, m), new(survey)
	w.lenient = true
	if err := s.walk(w, false); errors.Is(err, errs.ErrVersion) {
		return false, nil, err
	} else if err != nil {
		w.skipped++
	}
	listed := s.addresses
	found, err := scan(ctx, f.file, info.Size())
	if err != nil {
		return false, nil, err
	}
	rootLost = s.nextID == 0
	if rootLost && len(found)+len(listed) == 0 {
		return false, nil, cmp.Or(metaErr, notStore("it holds no block"))
	}
	s.addresses = slices.Concat(found, listed) // the last copy of a block counts, if it is intact
	if err := f.load(s); err != nil {
		return false, nil, err
	}
	for _, e := range f.table {
		f.preferIntact(e)
	}
	if w.skipped > 0 {
		listed = s.addresses
	}
	slices.SortFunc(listed, func(a, b address) int { return cmp.Compare(a.id, b.id) })
	last := map[Ref]int{}
	for i, a := range listed {
		last[a.ref] = i
	}
	for i, a := range listed {
		if last[a.ref] == i {
			refs = append(refs, a.ref)
		}
	}
	return rootLost, refs, nil
}

// preferIntact points an entry at an earlier copy of its block, if only that is intact.
func (f *File) preferIntact(e *entry) {
	intact := func(data []byte) bool {
		return catchFaults(func() error {
			_, err := check(e.ref, fetch(data))
			return err
		}) == nil
	}
	for _, a := range e.replaced {
		if data, err := f.mapping.bytes(a); err == nil && a.page != e.page && !intact(e.data) && intact(data) {
			e.address, e.data = a, data
		}
	}
}

// scan finds the pages that start like a block's, deleted or not. It checks no hash, and passes over what cannot be read.
func scan(ctx context.Context, file io.ReaderAt, size int64) (found []address, err error) {
	buf := make([]byte, 64*pageSize)
	for at := int64(0); at < size; at += int64(len(buf)) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		n, _ := file.ReadAt(buf, at)
		for from := 0; from+blockOffset+ondisk.HeaderSize <= n; from += pageSize {
			p := buf[from:]
			a := address{RefOf(p[blockOffset:]), binary.BigEndian.Uint64(p[blockOffset-idSize:]), uint64(at+int64(from)) / pageSize}
			whole := int64(a.offset())+int64(a.ref.Size) <= size
			switch {
			case buckets[a.ref.Kind] == "" || a.ref.Size < ondisk.HeaderSize:
			case bytes.Equal(p[:blockOffset], leafHeader(a)) && (whole || runtime.GOOS != "windows"):
				found = append(found, a)
			case whole && (le.Uint64(p) == a.page || bytes.Equal(p[8:blockOffset], leafHeader(a)[8:])):
				found = append(found, a) // its page header is damaged
			}
		}
	}
	return found, nil
}
