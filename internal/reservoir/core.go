package reservoir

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
	"github.com/samplestore/samplestore/internal/state"
)

// A core is the untyped state behind every handle of one name.
type core struct {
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

	header   Header // but for Seen and Draws
	choices  random.Slots
	set      *segments.Set
	draws    atomic.Int64
	next     int // the offer that follows the skipped ones
	nextSlot int // where it goes, or -1
	frozen   int // the count seen, between freeze and thaw
	ended    error
	readOnly bool
}

var ranks atomic.Uint64

func (g *Group) newCore(name string, ref blocks.Ref) *core {
	return &core{name: name, space: g.space, rank: ranks.Add(1), ref: ref, readOnly: g.keeper.File.ReadOnly()}
}

func byRank(a, b *core) int { return cmp.Compare(a.rank, b.rank) }

func (r *core) about(err error) error { return errs.About(state.KindReservoir, r.name, err) }

// contents is a state that a reservoir can be set to.
type contents struct {
	header Header
	set    *segments.Set
}

func (g *Group) emptyContents(h Header) contents {
	return contents{h, g.space.New(h.Capacity)}
}

func (g *Group) loadContents(ref blocks.Ref) (contents, error) {
	m, err := LoadManifest(g.keeper.File, ref)
	if err != nil {
		return contents{}, err
	}
	set, err := g.space.Load(m.Header.Capacity, m.Header.Held(), m.Segments)
	return contents{m.Header, set}, err
}

// loadMatching is loadContents for a reservoir that must have this codec and these options.
func (g *Group) loadMatching(ref blocks.Ref, codec string, o Options) (contents, error) {
	c, err := g.loadContents(ref)
	if err != nil {
		return contents{}, err
	}
	if err := o.match(codec, c.header); err != nil {
		c.set.Release()
		return contents{}, err
	}
	return c, nil
}

// replace sets the reservoir to c.
func (r *core) replace(c contents) {
	r.freeze()
	r.install(c)
}

// install sets a frozen reservoir to c, and thaws it.
func (r *core) install(c contents) {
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
func (r *core) nextKept(seen int) (offer, slot int) {
	if r.header.Policy == Newest {
		return seen, seen % r.header.Capacity
	}
	offer, slot = r.choices.NextKept(r.header.Capacity, seen, seen+lookAhead)
	return min(offer, seen+lookAhead-1), slot
}

// plan looks ahead to the next offer that is kept, once seen have been made and no skip is left.
func (r *core) plan(seen int) {
	r.next, r.nextSlot = r.nextKept(seen)
	if r.readOnly || r.ended != nil {
		r.next = seen // every add goes on to its error
	}
	if r.next > seen {
		r.skips.Store(int64(r.next - seen))
	}
}

// current returns the header with its counts. The caller holds r.mu and has not frozen it.
func (r *core) current() Header {
	h := r.header
	h.Seen, h.Draws = r.next-int(max(r.skips.Load(), 0)), int(r.draws.Load())
	return h
}

// freeze stops all adds and draws, even the adds that take no lock, until thaw or install.
func (r *core) freeze() Header {
	r.mu.Lock()
	r.reading.Lock()
	r.frozen = r.next - int(max(r.skips.Swap(0), 0))
	h := r.header
	h.Seen, h.Draws = r.frozen, int(r.draws.Load())
	return h
}

func (r *core) thaw() {
	r.skips.Store(int64(r.next - r.frozen))
	r.reading.Unlock()
	r.mu.Unlock()
}

// end makes all further use fail, or with nil work again. The contents can still be saved.
func (r *core) end(why error) {
	r.freeze()
	r.ended = why
	r.plan(r.frozen)
	r.reading.Unlock()
	r.mu.Unlock()
}

func (r *core) writable() error {
	if r.readOnly {
		return errs.ErrReadOnly
	}
	return r.ended
}

// read fills b with the samples of its rows. The caller holds either lock.
func (r *core) read(b *batch.Batch) error {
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
