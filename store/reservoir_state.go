package store

import (
	"cmp"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
)

// reservoirHeader is all of a reservoir but its samples.
type reservoirHeader struct {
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

func (h reservoirHeader) held() int { return min(h.Seen, h.Capacity) }

func (h reservoirHeader) slots() random.Slots { return random.NewSlots(h.Seed, h.Stream) }

func (h reservoirHeader) emptied() reservoirHeader {
	h.Seen, h.Draws, h.Merged, h.Inherited = 0, 0, nil, 0
	return h
}

func (h reservoirHeader) check() error {
	switch {
	case h.Capacity < 1 || h.Capacity > MaxCapacity:
		return errs.Invalidf("capacity %d is outside 1 to %d", h.Capacity, MaxCapacity)
	case h.Policy != Uniform && h.Policy != Newest:
		return errs.Invalidf("policy %q is neither %s nor %s", h.Policy, Uniform, Newest)
	}
	return nil
}

type reservoirManifest struct {
	Header   reservoirHeader `msgpack:"header"`
	Segments segments.Saved  `msgpack:"segments"`
}

// A reservoir is the untyped state behind every handle of one name.
type reservoir struct {
	name  string
	space *segments.Space
	rank  uint64 // whoever locks several reservoirs does so by ascending rank
	// Until the reservoir is open, it is only this manifest. The store's lock guards both fields.
	ref  blocks.Ref
	open bool

	// resizing keeps the set from being replaced while it is saved.
	resizing sync.Mutex

	// skips is how many more offers will be dropped, for which adders need no lock.
	_     cpu.CacheLinePad
	skips atomic.Int64
	_     cpu.CacheLinePad

	// mu orders adds. To change the fields below but next and nextSlot takes reading too,
	// so that reads need only that, shared, and an add pays for only a plain mutex.
	mu      sync.Mutex
	reading sync.RWMutex

	header   reservoirHeader // but for Seen and Draws
	choices  random.Slots
	set      *segments.Set
	draws    atomic.Int64
	next     int // the offer that follows the skipped ones
	nextSlot int // where it goes, or -1
	frozen   int // the count seen, between freeze and thaw
	ended    error
	readOnly bool
}

var reservoirRanks atomic.Uint64

func (s *Store) newReservoir(name string, ref blocks.Ref) *reservoir {
	return &reservoir{name: name, space: s.space, rank: reservoirRanks.Add(1), ref: ref, readOnly: s.file.ReadOnly()}
}

func byRank(a, b *reservoir) int { return cmp.Compare(a.rank, b.rank) }

func (r *reservoir) about(err error) error { return errs.About(KindReservoir, r.name, err) }

// contents is a state that a reservoir can be set to.
type contents struct {
	header reservoirHeader
	set    *segments.Set
}

func (s *Store) emptyContents(h reservoirHeader) contents {
	return contents{h, s.space.New(h.Capacity)}
}

func (s *Store) loadContents(ref blocks.Ref) (contents, error) {
	var m reservoirManifest
	if err := s.file.Manifest(ref, &m); err != nil {
		return contents{}, err
	}
	set, err := s.space.Load(m.Header.Capacity, m.Header.held(), m.Segments)
	return contents{m.Header, set}, err
}

// replace sets the reservoir to c.
func (r *reservoir) replace(c contents) {
	r.freeze()
	r.install(c)
}

// install sets a frozen reservoir to c, and thaws it.
func (r *reservoir) install(c contents) {
	old := r.set
	r.header, r.choices, r.set = c.header, c.header.slots(), c.set
	r.draws.Store(int64(c.header.Draws))
	r.plan(c.header.Seen)
	r.reading.Unlock()
	r.mu.Unlock()
	if old != nil {
		old.Release()
	}
}

// lookAhead is the most offers that plan examines at a time.
const lookAhead = 1 << 14

// nextKept returns the first offer from seen on that is kept, and its slot.
// If there is none nearby, it returns the last that it examined, and -1.
func (r *reservoir) nextKept(seen int) (offer, slot int) {
	if r.header.Policy == Newest {
		return seen, seen % r.header.Capacity
	}
	offer, slot = r.choices.NextKept(r.header.Capacity, seen, seen+lookAhead)
	return min(offer, seen+lookAhead-1), slot
}

// plan looks ahead to the next offer that is kept, once seen have been made and no skip is left.
func (r *reservoir) plan(seen int) {
	r.next, r.nextSlot = r.nextKept(seen)
	if r.readOnly || r.ended != nil {
		r.next = seen // every add goes on to its error
	}
	if r.next > seen {
		r.skips.Store(int64(r.next - seen))
	}
}

// current returns the header with its counts. The caller holds r.mu and has not frozen it.
func (r *reservoir) current() reservoirHeader {
	h := r.header
	h.Seen, h.Draws = r.next-int(max(r.skips.Load(), 0)), int(r.draws.Load())
	return h
}

// freeze stops all adds and draws, even the adds that take no lock, until thaw or install.
func (r *reservoir) freeze() reservoirHeader {
	r.mu.Lock()
	r.reading.Lock()
	r.frozen = r.next - int(max(r.skips.Swap(0), 0))
	h := r.header
	h.Seen, h.Draws = r.frozen, int(r.draws.Load())
	return h
}

func (r *reservoir) thaw() {
	r.skips.Store(int64(r.next - r.frozen))
	r.reading.Unlock()
	r.mu.Unlock()
}

// end makes all further use fail, or with nil work again. The contents can still be saved.
func (r *reservoir) end(why error) {
	r.freeze()
	r.ended = why
	r.plan(r.frozen)
	r.reading.Unlock()
	r.mu.Unlock()
}

func (r *reservoir) writable() error {
	if r.readOnly {
		return ErrReadOnly
	}
	return r.ended
}

// read fills b with the samples of its rows. The caller holds either lock.
func (r *reservoir) read(b *Batch) error {
	err := r.ended
	if err == nil {
		c := batch.Of(b)
		err = r.set.Read(&c.Gather, &c.Buf, c.Rows)
	}
	if err != nil {
		batch.Clear(b)
	}
	return r.about(err)
}
