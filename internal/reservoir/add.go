package reservoir

import (
	"sync"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// An intake is the scratch space of an add: the samples that are kept, and where they go.
type intake struct {
	places []int // in the batch
	slots  []int
	data   []byte // encoded samples, end to end
	ends   []int
}

var intakes = sync.Pool{New: func() any { return new(intake) }}

func (in *intake) recycle() {
	if cap(in.data) <= 4<<20 && cap(in.slots) <= 1<<18 {
		*in = intake{in.places[:0], in.slots[:0], in.data[:0], in.ends[:0]}
		intakes.Put(in)
	}
}

func (in *intake) encoded(i int) []byte {
	if i == 0 {
		return in.data[:in.ends[0]]
	}
	return in.data[in.ends[i-1]:in.ends[i]]
}

func checkSampleSize(size int) error {
	if size > ondisk.MaxDataSize {
		return errs.Invalidf("a sample has %d bytes, and the limit is %d", size, ondisk.MaxDataSize)
	}
	return nil
}

func (r *Reservoir[T]) encode(in *intake, sample T) error {
	more, err := r.codec.Encode(in.data, sample)
	if err != nil {
		return err
	}
	size := len(more) - len(in.data)
	in.data = more
	in.ends = append(in.ends, len(more))
	return checkSampleSize(size)
}

// Add offers a sample, and keeps no reference to it. One that is dropped is
// counted without being encoded. After an error the sample is not counted.
func (r *Reservoir[T]) Add(sample T) error {
	if r.skips.Add(-1) >= 0 {
		return nil
	}
	in := intakes.Get().(*intake)
	defer in.recycle()
	if err := r.encode(in, sample); err != nil {
		return r.about(err)
	}
	return r.about(r.offer(in.data))
}

// offer counts a sample that found no skip left, and stores it if it is kept.
func (r *core) offer(data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.makeRoom(); err != nil {
		return err
	}
	if r.skip(1) {
		return nil
	}
	if r.nextSlot >= 0 {
		if err := r.set.Put(r.nextSlot, data); err != nil {
			return err
		}
	}
	r.plan(r.next + 1)
	r.set.Expect(r.nextSlot)
	return nil
}

// makeRoom says why nothing can be added, if that is so. The caller holds r.mu, which this may let go of meanwhile.
func (r *core) makeRoom() error {
	if set := r.set; set.Full() && r.writable() == nil {
		r.mu.Unlock()
		err := set.MakeRoom()
		r.mu.Lock()
		if err != nil {
			return err
		}
	}
	return r.writable()
}

// skip counts n offers if all of them are dropped.
func (r *core) skip(n int) bool {
	for {
		left := r.skips.Load()
		if left < int64(n) {
			return false
		}
		if r.skips.CompareAndSwap(left, left-int64(n)) {
			return true
		}
	}
}

// AddBatch offers samples in order, as one: no other add falls between them, a checkpoint has all of them
// or none, and after an error none is counted. Those that are kept are all in memory during the call.
func (r *Reservoir[T]) AddBatch(samples []T) error {
	if len(samples) == 0 || r.skip(len(samples)) {
		return nil
	}
	in := intakes.Get().(*intake)
	defer in.recycle()
	if plain, ok := r.asBytes(samples); ok {
		check := func(place int) error { return checkSampleSize(len(plain[place])) }
		return r.about(r.offerBatch(in, len(samples), check, func(i int) []byte { return plain[in.places[i]] }))
	}
	if h := r.snapshot(); h.Policy == Uniform && h.Seen+len(samples) > h.Capacity {
		// Which are kept is known only under the lock, and the others must not be encoded.
		encode := func(place int) error { return r.encode(in, samples[place]) }
		return r.about(r.offerBatch(in, len(samples), encode, in.encoded))
	}
	for _, sample := range samples {
		if err := r.encode(in, sample); err != nil {
			return r.about(err)
		}
	}
	ready := func(int) error { return nil }
	return r.about(r.offerBatch(in, len(samples), ready, func(i int) []byte { return in.encoded(in.places[i]) }))
}

// asBytes returns samples that are stored as they are, which saves a copy of the batch.
func (r *Reservoir[T]) asBytes(samples []T) ([][]byte, bool) {
	switch any(r.codec).(type) {
	case codec.Bytes, codec.Raw:
		return any(samples).([][]byte), true
	}
	return nil, false
}

// offerBatch counts n samples and stores those that are kept, which it lists in in. It calls
// prepare with the place of each of those, and if all succeed, asks data for the i-th of them.
func (r *core) offerBatch(in *intake, n int, prepare func(place int) error, data func(i int) []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.makeRoom(); err != nil {
		return err
	}
	// A large batch is written out at once. If that fails it stays in memory, and the next add is told.
	defer func() { _ = r.makeRoom() }()
	// With no skip left, every other add waits for the lock.
	seen := r.next - int(max(r.skips.Swap(0), 0))
	defer func() { r.skips.Store(int64(r.next - seen)) }()
	next, slot := r.next, r.nextSlot
	for ; next < seen+n; next, slot = r.nextKept(next + 1) {
		if slot < 0 {
			continue
		}
		if err := prepare(next - seen); err != nil {
			return err
		}
		in.places = append(in.places, next-seen)
		in.slots = append(in.slots, slot)
	}
	if err := r.set.PutAll(in.slots, data); err != nil {
		return err
	}
	r.next, r.nextSlot = next, slot
	seen += n
	return nil
}
