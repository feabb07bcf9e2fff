package remote

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store"
)

// maxBlockSize is above the largest block of a store: one record of store.MaxDataSize.
const maxBlockSize = store.MaxDataSize + 16<<20

// A pack is an object of blocks, end to end, after a manifest that lists them.
type pack struct {
	Name   string      `msgpack:"name"`
	Start  int         `msgpack:"start"` // of the first block
	Blocks blocks.Refs `msgpack:"blocks"`
}

func (p *pack) check() error {
	impossible := func(ref blocks.Ref) bool {
		return ref.Size < ondisk.HeaderSize || ref.Size > maxBlockSize || ref.Kind < ondisk.KindSequences || ref.Kind > ondisk.KindManifest
	}
	if p == nil || !dataPattern.MatchString(p.Name) || p.Start < 0 || p.Start > maxMetadata || slices.ContainsFunc(p.Blocks, impossible) {
		return errs.Corruptf("it lists an impossible pack")
	}
	return nil
}

func (p *pack) size() int { return p.Start + p.Blocks.Bytes() }

func (p *pack) places() iter.Seq2[blocks.Ref, place] {
	return func(yield func(blocks.Ref, place) bool) {
		at := place{p, p.Start}
		for _, ref := range p.Blocks {
			if !yield(ref, at) {
				return
			}
			at.offset += int(ref.Size)
		}
	}
}

// A source fills dst with checked copies of some blocks, end to end. It is called concurrently.
type source func(ctx context.Context, dst []byte, refs blocks.Refs) error

// An upload puts blocks into packs that no state names yet.
type upload struct {
	*snapshot
	role    role
	located map[blocks.Ref]place // takes the place of each block
	added   []*pack
}

// adopt takes blocks from the packs of an attempt that did not publish, and returns the rest.
func (u *upload) adopt(ctx context.Context, refs blocks.Refs) (blocks.Refs, error) {
	if refs.Bytes() < u.packSize {
		return refs, nil // sending costs less than looking
	}
	sizes, err := u.objects.list(ctx, u.dataPrefix(u.role))
	if err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(sizes)), func(name string) bool { return !strings.HasSuffix(name, ".pack") })
	found := make([]*pack, len(names))
	work := newWorkerPool(ctx, parallelReads)
	for i, name := range names {
		work.start(0, func(ctx context.Context) error {
			found[i] = u.readTable(ctx, name, sizes[name])
			return ctx.Err()
		})
	}
	if err := work.wait(); err != nil {
		return nil, err
	}
	wanted := make(map[blocks.Ref]bool, len(refs))
	for _, ref := range refs {
		wanted[ref] = true
	}
	for _, p := range slices.DeleteFunc(found, func(p *pack) bool { return p == nil }) {
		u.added = append(u.added, p)
		for ref, at := range p.places() {
			if wanted[ref] {
				wanted[ref], u.located[ref] = false, at
			}
		}
	}
	return slices.DeleteFunc(refs, func(ref blocks.Ref) bool { return !wanted[ref] }), nil
}

// readTable returns nil unless the object is a whole pack.
func (s *session) readTable(ctx context.Context, name string, size int) *pack {
	header := make([]byte, ondisk.HeaderSize)
	if s.read(ctx, name, 0, header) != nil {
		return nil
	}
	p := &pack{Name: name, Start: ondisk.Peek(header).Size}
	if p.Start > size || s.readManifest(ctx, name, p.Start, &p.Blocks) != nil || p.check() != nil || p.size() != size {
		return nil
	}
	return p
}

// send writes blocks, in order, as packs of about packSize.
func (u *upload) send(ctx context.Context, refs blocks.Refs, fill source) error {
	u.expect(refs.Bytes())
	work := newWorkerPool(ctx, parallelWrites)
	for len(refs) > 0 {
		n, size := 1, int(refs[0].Size)
		for ; n < len(refs) && size+int(refs[n].Size) <= u.packSize; n++ {
			size += int(refs[n].Size)
		}
		table, err := blocks.EncodeManifest(refs[:n])
		if err != nil {
			return errors.Join(err, work.wait())
		}
		p := &pack{u.dataPrefix(u.role) + randomID() + ".pack", len(table), refs[:n]}
		u.added, refs = append(u.added, p), refs[n:]
		maps.Insert(u.located, p.places())
		work.start(size, func(ctx context.Context) error { return u.writePack(ctx, p, table, fill) })
	}
	return work.wait()
}

func (s *session) writePack(ctx context.Context, p *pack, table []byte, fill source) error {
	loan := blocks.Buffer(p.size())
	data := loan.Data()
	if err := fill(ctx, data[copy(data, table):], p.Blocks); err != nil {
		loan.Release()
		return err
	}
	if err := s.createData(ctx, p.Name, data); err != nil {
		return err // and the buffer is not lent again, since a failed request may still be reading it
	}
	loan.Release()
	s.advance(len(data) - len(table))
	return nil
}

// createData writes an object under a random name.
func (s *session) createData(ctx context.Context, name string, data []byte) error {
	err := s.create(ctx, name, data)
	switch {
	case errors.Is(err, fs.ErrExist):
		// A retried request met its first try, which may yet fail.
		return damaged(name, s.read(ctx, name, len(data)-1, make([]byte, 1)))
	case errors.Is(err, fs.ErrNotExist):
		return damaged(name, err) // a prune took the temporary file, once another writer had won
	}
	return err
}
