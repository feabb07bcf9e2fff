package segments

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// An Entry is a stored segment.
type Entry struct {
	Records blocks.Ref
	Slots   blocks.Ref // that the records fill
	Layout  ondisk.Layout
}

// pageEntries is the mean length of a page. Where one ends depends on its last entry alone, so a change alters no other.
const pageEntries = 128

func (e *Entry) endsPage() bool { return e.Slots.Hash[0]%pageEntries == 0 }

// A List is the segments of a saved set, oldest first.
type List struct {
	Entries []Entry
	Live    []uint32 // for each, how many of its records are the last to name their slot
	pages   []storedPage
}

type storedPage struct {
	ref     blocks.Ref
	entries []Entry
}

// Saved is a list as it stands in a manifest. Checkpoints share the pages that did not change.
type Saved struct {
	Pages     blocks.Refs `msgpack:"pages"`
	PageSizes []int       `msgpack:"page_sizes"`
	Tail      Page        `msgpack:"tail"` // the entries after the last page
	Live      []byte      `msgpack:"live"`
}

// A Page is some entries as they stand in a manifest.
type Page struct {
	Records blocks.Refs `msgpack:"records"`
	Slots   blocks.Refs `msgpack:"slots"`
	Layouts []byte      `msgpack:"layouts"` // the count, stride and salt of each
}

func pageOf(entries []Entry) (p Page) {
	layouts := make([]uint32, 0, 3*len(entries))
	for _, e := range entries {
		p.Records = append(p.Records, e.Records)
		p.Slots = append(p.Slots, e.Slots)
		layouts = append(layouts, e.Layout.Count, e.Layout.Stride, e.Layout.Salt)
	}
	p.Layouts = intarray.Encode(layouts).Bytes()
	return p
}

var errListLengths = fmt.Errorf("the segment lists differ in length: %w", errs.ErrCorrupt)

func (p Page) decode(dst []Entry) error {
	layouts, err := decodeInts(nil, p.Layouts)
	if err != nil {
		return err
	}
	if len(p.Records) != len(dst) || len(p.Slots) != len(dst) || len(layouts) != 3*len(dst) {
		return errListLengths
	}
	for i := range dst {
		dst[i] = Entry{p.Records[i], p.Slots[i], ondisk.Layout{Count: layouts[3*i], Stride: layouts[3*i+1], Salt: layouts[3*i+2]}}
	}
	return nil
}

// List reads the pages. Beside the error of a page that cannot be read, it returns the list with zero entries in that place.
func (v Saved) List(file blocks.ManifestReader) (l List, err error) {
	if l.Live, err = decodeInts(nil, v.Live); err != nil {
		return List{}, err
	}
	if len(l.Live) >= maxSegments || len(v.PageSizes) != len(v.Pages) {
		return List{}, errListLengths
	}
	l.Entries = make([]Entry, len(l.Live))
	rest := l.Entries
	for i, size := range v.PageSizes {
		if size < 1 || size > len(rest) {
			return List{}, errListLengths
		}
		var p Page
		pageErr := file.Manifest(v.Pages[i], &p)
		if pageErr == nil {
			pageErr = p.decode(rest[:size])
		}
		err = cmp.Or(err, pageErr)
		l.pages = append(l.pages, storedPage{v.Pages[i], rest[:size]})
		rest = rest[size:]
	}
	return l, cmp.Or(err, v.Tail.decode(rest))
}

// Save writes the pages of a new list, but for those that an earlier one has. Something must still hold these.
func (l *List) Save(w blocks.ManifestWriter, earlier List) (v Saved, err error) {
	known := make(map[blocks.Ref]storedPage, len(earlier.pages))
	for _, p := range earlier.pages {
		known[p.entries[len(p.entries)-1].Slots] = p
	}
	first := 0
	for i := range l.Entries {
		if !l.Entries[i].endsPage() {
			continue
		}
		entries, p := l.Entries[first:i+1], known[l.Entries[i].Slots]
		if !slices.Equal(p.entries, entries) {
			if p.ref, err = w.PutManifest(pageOf(entries)); err != nil {
				return Saved{}, err
			}
		}
		l.pages = append(l.pages, storedPage{p.ref, entries})
		first = i + 1
		v.Pages = append(v.Pages, p.ref)
		v.PageSizes = append(v.PageSizes, len(entries))
	}
	v.Tail, v.Live = pageOf(l.Entries[first:]), intarray.Encode(l.Live).Bytes()
	return v, nil
}

func (l List) pageRefs() (refs blocks.Refs) {
	for _, p := range l.pages {
		refs = append(refs, p.ref)
	}
	return refs
}

func decodeInts(dst []uint32, encoded []byte) ([]uint32, error) {
	a, err := intarray.Parse(encoded)
	if err == nil {
		dst, err = intarray.Decode(dst, a)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, errs.ErrCorrupt)
	}
	return dst, nil
}

func putSlots(stage *blocks.Stage, slots []uint32) (blocks.Ref, error) {
	return stage.PutPayload(ondisk.KindReservoir, intarray.Encode(slots).Bytes())
}

// readSlots returns the slot of each record, in buf. All are below held.
func (e *Entry) readSlots(file *blocks.File, buf []uint32, held int) ([]uint32, error) {
	slots, err := e.readAnySlots(file, buf)
	if err == nil && int(slices.Max(slots)) >= held {
		return nil, e.misfit()
	}
	return slots, err
}

func (e *Entry) readAnySlots(file *blocks.File, buf []uint32) ([]uint32, error) {
	loan := blocks.Buffer(int(e.Slots.Size))
	defer loan.Release()
	block, err := file.Read(loan.Data(), e.Slots)
	if err != nil {
		return nil, err
	}
	slots, err := decodeInts(buf[:0], block[ondisk.HeaderSize:])
	if err == nil && (len(slots) != int(e.Layout.Count) || len(slots) > maxRecords || len(slots) == 0) {
		return nil, e.misfit()
	}
	return slots, err
}

func (e *Entry) misfit() error {
	return fmt.Errorf("%v does not fit its segment: %w", e.Slots, errs.ErrCorrupt)
}
