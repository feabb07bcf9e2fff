package remote

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// An indexRef names an index, which is a list of packs, and says which of their blocks a state needs.
type indexRef struct {
	Name string `msgpack:"name"`
	Size int    `msgpack:"size"`
	Live []byte `msgpack:"live"` // a roaring bitmap over the blocks of all its packs, in order
}

// A place is where a block lies.
type place struct {
	pack   *pack
	offset int
}

// A snapshot is a state, and where its blocks lie.
type snapshot struct {
	*session
	published
	indexes   [][]*pack            // of each of state.Indexes
	places    map[blocks.Ref]place // nil until loadIndexes
	manifests map[blocks.Ref][]byte
}

func newSnapshot(s *session, st published) *snapshot {
	return &snapshot{session: s, published: st, manifests: map[blocks.Ref][]byte{}}
}

// loadIndexes fills in places, once.
func (s *snapshot) loadIndexes(ctx context.Context) error {
	if s.places != nil {
		return nil
	}
	s.indexes = make([][]*pack, len(s.Indexes))
	work := newWorkerPool(ctx, parallelReads)
	for i, ref := range s.Indexes {
		work.start(0, func(ctx context.Context) error {
			if !dataPattern.MatchString(ref.Name) {
				return damaged(stateName(s.Generation), errs.Corruptf("it names the index %.80q", ref.Name))
			}
			return s.readManifest(ctx, ref.Name, ref.Size, &s.indexes[i])
		})
	}
	if err := work.wait(); err != nil {
		return err
	}
	places := map[blocks.Ref]place{}
	for i, ref := range s.Indexes {
		if err := addPlaces(places, s.indexes[i], ref.Live); err != nil {
			return damaged(ref.Name, err)
		}
	}
	s.places = places
	return nil
}

func addPlaces(places map[blocks.Ref]place, packs []*pack, encodedLive []byte) error {
	live := roaring.New()
	if live.UnmarshalBinary(encodedLive) != nil || live.Validate() != nil {
		return errs.Corruptf("its list of live blocks is not a bitmap")
	}
	var n uint32
	for _, p := range packs {
		if err := p.check(); err != nil {
			return err
		}
		for ref, at := range p.places() {
			if live.Contains(n) {
				places[ref] = at
			}
			n++
		}
	}
	return nil
}

// packs returns the packs that hold live blocks, oldest first, and the bytes of those blocks in each.
func (s *snapshot) packs() ([]*pack, map[*pack]int) {
	live := map[*pack]int{}
	for ref, at := range s.places {
		live[at.pack] += int(ref.Size)
	}
	return livePacks(slices.Concat(s.indexes...), live), live
}

func livePacks(packs []*pack, live map[*pack]int) []*pack {
	return slices.DeleteFunc(slices.Clone(packs), func(p *pack) bool { return live[p] == 0 })
}

func countBlocks(packs []*pack) (n int) {
	for _, p := range packs {
		n += len(p.Blocks)
	}
	return n
}

// publishPlaces publishes a root whose blocks, and no others, are in places. Those lie in indexed or added packs.
//
// The added packs go in a new index. It also takes in each index that is mostly dead or not over
// twice as large, so there are few, and their size follows the store's and not the number of pushes.
func (s *snapshot) publishPlaces(ctx context.Context, r role, root blocks.Ref, places map[blocks.Ref]place, added []*pack) error {
	live := map[*pack]int{}
	for _, at := range places {
		live[at.pack]++
	}
	var refs []indexRef
	merged := livePacks(added, live)
	for i, packs := range slices.Backward(s.indexes) {
		needed := livePacks(packs, live)
		if n := countBlocks(needed); 2*n < countBlocks(packs) || n <= 2*countBlocks(merged) {
			merged = append(needed, merged...)
		} else {
			refs = slices.Insert(refs, 0, indexRef{s.Indexes[i].Name, s.Indexes[i].Size, liveBitmap(packs, places)})
		}
	}
	if len(merged) > 0 {
		block, err := blocks.EncodeManifest(merged)
		if err != nil {
			return err
		}
		ref := indexRef{s.dataPrefix(r) + randomID() + ".index", len(block), liveBitmap(merged, places)}
		if err := s.createData(ctx, ref.Name, block); err != nil {
			return err
		}
		refs = append(refs, ref)
	}
	return s.publish(ctx, &s.published, r, root, refs)
}

func liveBitmap(packs []*pack, places map[blocks.Ref]place) []byte {
	live := roaring.New()
	var n uint32
	for _, p := range packs {
		for ref, at := range p.places() {
			if places[ref] == at {
				live.Add(n)
			}
			n++
		}
	}
	live.RunOptimize()
	encoded, _ := live.ToBytes() // it writes to memory
	return encoded
}
