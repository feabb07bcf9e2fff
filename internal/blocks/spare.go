package blocks

import (
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	bolt "go.etcd.io/bbolt"
)

// Every commit rewrites bbolt's whole list of free pages. So once that list is long, a block that
// nothing holds is only moved to the spare bucket, and is deleted when a write can use its room.
const spareBucket = "spare"

// treePages is the room that a transaction is given for bbolt's own pages.
const treePages = 32

// freePageLimit is the length of the free list from which garbage is kept as spare.
func freePageLimit() uint64 { return uint64(2 * TransactionBytes / pageSize) }

// A spareSet is the blocks of the spare bucket, in page order. The zero value is empty.
type spareSet struct {
	pages  roaring64.Bitmap // where each starts
	byPage map[uint64]address
}

func (s *spareSet) add(blocks []address) {
	if s.byPage == nil {
		s.byPage = make(map[uint64]address, len(blocks))
	}
	for _, a := range blocks {
		s.pages.Add(a.page)
		s.byPage[a.page] = a
	}
}

func (s *spareSet) remove(blocks []address) {
	for _, a := range blocks {
		s.pages.Remove(a.page)
		delete(s.byPage, a.page)
	}
}

// among merges the spare blocks with some ascending pages. It yields a page, and the block that starts there or nil.
func (s *spareSet) among(pages []uint64) iter.Seq2[uint64, *address] {
	return func(yield func(uint64, *address) bool) {
		for starts := s.pages.Iterator(); starts.HasNext() || len(pages) > 0; {
			if starts.HasNext() && (len(pages) == 0 || starts.PeekNext() < pages[0]) {
				if a := s.byPage[starts.Next()]; !yield(a.page, &a) {
					return
				}
			} else if page := pages[0]; yield(page, nil) {
				pages = pages[1:]
			} else {
				return
			}
		}
	}
}

// runs finds up to want runs of a length in the free pages and the spare blocks together, lowest
// first. It returns how many there are, and the blocks that they need.
func (s *spareSet) runs(free []uint64, length, want uint64) (found uint64, needed []address) {
	var start, end uint64 // of the run in the making
	whole := 0            // of needed, those in finished runs
	for page, block := range s.among(free) {
		if page != end {
			start, needed = page, needed[:whole]
		}
		end = page + 1
		if block != nil {
			end = page + block.pages()
			needed = append(needed, *block)
		}
		if n := (end - start) / length; n > 0 {
			start, found, whole = start+n*length, found+n, len(needed)
		}
		if found >= want {
			break
		}
	}
	return min(found, want), needed[:whole]
}

// inTheWay returns the spare blocks whose room blocks of these lengths need and fit in.
func (s *spareSet) inTheWay(free, lengths []uint64) []address {
	chosen := map[uint64]address{}
	var taken uint64 // by the longer blocks that found room
	for slices.Sort(lengths); len(lengths) > 0; {
		// Blocks over half as long as the longest are given runs of its length. There
		// must be runs for the shorter ones too, since bbolt may put them there first.
		longest := lengths[len(lengths)-1]
		from, _ := slices.BinarySearch(lengths, longest/2+1)
		want := (taken + sum(lengths) + longest - 1) / longest
		found, needed := new(spareSet).runs(free, longest, want)
		if found < want { // with some more, so that the next writes need not delete any
			found, needed = s.runs(free, longest, want+freePageLimit()/2/longest)
		}
		for _, a := range needed {
			chosen[a.page] = a
		}
		if found < want { // the shorter half of them may fit elsewhere
			middle := min(lengths[(from+len(lengths))/2], longest-1)
			from, _ = slices.BinarySearch(lengths, middle+1)
		}
		taken = max(taken, min(taken+sum(lengths[from:]), found*longest))
		lengths = lengths[:from]
	}
	return slices.Collect(maps.Values(chosen))
}

func sum(lengths []uint64) (pages uint64) {
	for _, length := range lengths {
		pages += length
	}
	return pages
}

// makeRoom deletes the spare blocks whose room a batch can use, and no others, which would only lengthen
// the free list. That takes a transaction of its own, since none can use the pages that it frees itself.
func (f *File) makeRoom(batch []pending) error {
	if len(batch) == 0 || len(f.spare.byPage) == 0 {
		return nil
	}
	lengths := slices.Repeat([]uint64{1}, treePages)
	for _, p := range batch {
		lengths = append(lengths, address{ref: p.ref}.pages())
	}
	free, err := f.freePages()
	if err != nil {
		return err
	}
	return f.deleteSpare(f.spare.inTheWay(free, lengths))
}

func (f *File) deleteSpare(blocks []address) error {
	if len(blocks) == 0 {
		return nil
	}
	err := f.transact(nil, func(tx *bolt.Tx) error {
		for _, a := range blocks {
			if err := f.deleteBlock(tx.Bucket([]byte(spareBucket)), a); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		f.spare.remove(blocks)
	}
	return err
}

func (f *File) freePages() ([]uint64, error) {
	m, err := readMeta(f.file)
	if err != nil {
		return nil, err
	}
	w := walker{file: f.file, meta: m}
	return w.freePages()
}
