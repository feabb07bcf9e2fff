package reservoir

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
)

// Header is all of a reservoir but its samples.
type Header struct {
	Codec    string `msgpack:"codec" json:"codec"`
	Policy   Policy `msgpack:"policy" json:"policy"`
	Capacity int    `msgpack:"capacity" json:"capacity"`
	Seed     uint64 `msgpack:"seed" json:"seed"`
	Stream   uint64 `msgpack:"stream" json:"stream"`
	Seen     int    `msgpack:"seen" json:"seen"`
	Draws    int    `msgpack:"draws" json:"draws"`
	// Merged has the seed and stream id of each stream that was merged in. Together they saw Inherited samples.
	Merged    [][2]uint64 `msgpack:"merged" json:"merged,omitempty"`
	Inherited int         `msgpack:"inherited" json:"inherited,omitempty"`
}

// Held returns the number of filled slots.
func (h Header) Held() int { return min(h.Seen, h.Capacity) }

func (h Header) slots() random.Slots { return random.NewSlots(h.Seed, h.Stream) }

// emptied returns the header of a new reservoir with the same options.
func (h Header) emptied() Header {
	h.Seen, h.Draws, h.Merged, h.Inherited = 0, 0, nil, 0
	return h
}

func (h Header) check() error {
	switch {
	case h.Capacity < 1 || h.Capacity > MaxCapacity:
		return errs.Invalidf("capacity %d is outside 1 to %d", h.Capacity, MaxCapacity)
	case h.Policy != Uniform && h.Policy != Newest:
		return errs.Invalidf("policy %q is neither %s nor %s", h.Policy, Uniform, Newest)
	}
	return nil
}

// A Manifest is a saved reservoir.
type Manifest struct {
	Header   Header         `msgpack:"header"`
	Segments segments.Saved `msgpack:"segments"`
}

// Stats returns what users see of the header.
func (h Header) Stats() Stats {
	return Stats{h.Capacity, h.Held(), h.Seen, h.Draws, h.Policy, h.Codec, h.Seed, h.Stream}
}

// SameSamples reports whether two reservoirs differ in no more than their counts of draws.
func (m Manifest) SameSamples(other Manifest) bool {
	m.Header.Draws = other.Header.Draws
	a, errA := blocks.EncodeManifest(m)
	b, errB := blocks.EncodeManifest(other)
	return errA == nil && errB == nil && slices.Equal(a, b)
}

func (m Manifest) validate() error {
	if m.Header.Seen < 0 || m.Header.check() != nil {
		return errs.Corruptf("its header is impossible")
	}
	return nil
}

// LoadManifest reads a manifest and validates it.
func LoadManifest(from blocks.ManifestReader, ref blocks.Ref) (m Manifest, err error) {
	if err := from.Manifest(ref, &m); err != nil {
		return Manifest{}, err
	}
	if err := m.validate(); err != nil {
		return Manifest{}, err
	}
	return m, nil
}

// ManifestAt returns a manifest, which is zero if there is none or it cannot be read.
func ManifestAt(from blocks.ManifestReader, ref blocks.Ref) Manifest {
	m, _ := LoadManifest(from, ref)
	return m
}

// loadSegments reads a manifest and its list of segments. Beside an error it returns what it could read.
func loadSegments(file *blocks.File, ref blocks.Ref) (m Manifest, list segments.List, err error) {
	if err := file.Manifest(ref, &m); err != nil {
		return m, list, err
	}
	list, err = m.Segments.List(file)
	return m, list, cmp.Or(err, m.validate())
}

// ResumeCheckSize is how much of the end of each reservoir Resume always checks.
const ResumeCheckSize = 32 << 20

// SharedOlder returns the blocks of a large reservoir's older samples that each of its earlier manifests also has.
// It calls earlier only for such a reservoir. Damage makes the result shorter.
func SharedOlder(file *blocks.File, ref blocks.Ref, earlier func() blocks.Refs) (shared blocks.Refs) {
	_, list, err := loadSegments(file, ref)
	older := list.Entries
	for size := 0; len(older) > 0 && size < ResumeCheckSize; older = older[:len(older)-1] {
		size += int(older[len(older)-1].Records.Size)
	}
	if err != nil || len(older) == 0 {
		return nil
	}
	others := earlier()
	holders := map[segments.Entry]int{}
	for _, other := range others {
		_, list, _ := loadSegments(file, other)
		for _, e := range list.Entries {
			holders[e]++
		}
	}
	for _, e := range older {
		if holders[e] == len(others) {
			shared = append(shared, e.Records, e.Slots)
		}
	}
	return shared
}

// OnlyDrawn reports whether a reservoir has the options and counts that it had, but for its draws.
// One that did not exist before counts as having been empty.
func OnlyDrawn(from blocks.ManifestReader, before, now blocks.Ref) bool {
	if before == now {
		return true
	}
	var was, is Manifest
	if from.Manifest(now, &is) != nil || from.Manifest(before, &was) != nil {
		return false
	}
	if before.IsZero() {
		was.Header = is.Header.emptied()
	}
	was.Header.Draws = is.Header.Draws
	return reflect.DeepEqual(was.Header, is.Header)
}
