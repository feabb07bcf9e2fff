package sampler

import (
	"cmp"
	"math"
)

const (
	// maxBatch bounds the rows of a batch, and so the memory that a spec can make Next allocate.
	maxBatch = 1 << 28
	// maxLength bounds the rows of an epoch and of a whole stream, so that sums of them cannot overflow.
	maxLength = math.MaxInt / 4
)

// A Position is the place of a batch in a stream. It is the same on all ranks, and the zero
// Position is the start.
type Position struct {
	Step   int `json:"step"`   // batches before this one, in all epochs
	Epoch  int `json:"epoch"`  // from 0
	Offset int `json:"offset"` // rows of the epoch before this batch
}

// A Shard is one of World ranks, numbered from 0. The zero Shard takes whole batches.
type Shard struct{ Rank, World int }

// share returns the shard's part of n items. Lower ranks take what does not divide.
func (s Shard) share(n int) (from, to int) {
	if s.World <= 1 {
		return 0, n
	}
	each, extra := n/s.World, n%s.World
	return s.Rank*each + min(s.Rank, extra), (s.Rank+1)*each + min(s.Rank+1, extra)
}

// A Draw is one rank's share of a batch. Next reuses its memory.
type Draw struct {
	Rows []int
	// Padding counts the repeats at the end of Rows that only fill the batch; see Pad.
	Padding int
	// Total counts the batch's rows on all ranks together, without padding.
	Total int
	// EndsEpoch is set on the last batch of an epoch.
	EndsEpoch bool
}

// A Stream is a Spec bound to Data. Its results depend on those and on the position alone, but it
// keeps caches and so is not safe for concurrent use.
type Stream struct {
	spec   Spec
	plan   plan
	epoch  int // the plan's current epoch, or -1
	length int // its rows
	err    error
}

// New binds spec to data. An impossible spec gives ErrInvalid, with what to change.
// For Sequential, Shuffle and Random it takes constant time and memory.
func New(spec Spec, data Data) (*Stream, error) {
	if _, err := spec.Last.MarshalText(); err != nil {
		return nil, err
	}
	if spec.Epochs < 0 {
		return nil, invalid("epochs is %d; give a positive number, or 0 for no end", spec.Epochs)
	}
	p, err := bind(spec.Order, data, seedKey(spec.Seed))
	if err != nil {
		return nil, err
	}
	switch {
	case spec.Batch < 1 || spec.Batch > maxBatch:
		return nil, invalid("batch is %d; give a size from 1 to %d", spec.Batch, maxBatch)
	case spec.Last == Drop && spec.Batch > p.length:
		return nil, invalid("an epoch has %d rows, so dropping a short batch of %d leaves nothing; lower the batch or keep the last one",
			p.length, spec.Batch)
	}
	return &Stream{spec: spec, plan: p, epoch: -1}, nil
}

func bind(o Order, data Data, k key) (plan, error) {
	switch {
	case o == nil:
		return plan{}, invalid("no order is given; use Shuffle{}, for example")
	case data == nil || data.Len() < 1:
		return plan{}, invalid("the data has no rows; add some, or widen the subset")
	case data.Len() > maxLength:
		return plan{}, invalid("the data has %d rows; use at most %d", data.Len(), maxLength)
	}
	return o.bind(data, k)
}

// enter makes an epoch current, and sets s.length to the rows of it that are used.
func (s *Stream) enter(epoch int) error {
	if epoch == s.epoch {
		return nil
	}
	s.epoch = -1
	if epoch < 0 || epoch >= maxLength/s.plan.length {
		return invalid("epoch %d is outside the stream; give an earlier position", epoch)
	}
	length, err := s.plan.enter(epoch)
	if err != nil {
		return err
	}
	if s.spec.Last == Drop {
		length -= length % s.spec.Batch
	}
	s.epoch, s.length = epoch, length
	return nil
}

// Check reports whether Next can be called with a position and a shard that came from outside.
func (s *Stream) Check(at Position, shard Shard) error {
	world := cmp.Or(shard.World, 1)
	if shard.Rank < 0 || shard.Rank >= world {
		return invalid("there is no rank %d in a world of %d; ranks run from 0 to world-1", shard.Rank, world)
	}
	if world > s.spec.Batch {
		return invalid("a batch of %d cannot feed %d ranks; batch counts the rows of all ranks together, so raise it", s.spec.Batch, world)
	}
	if err := s.enter(at.Epoch); err != nil {
		return err
	}
	if at.Step < 0 || at.Offset < 0 || at.Offset >= s.length || at.Offset%s.spec.Batch != 0 {
		return invalid("no batch of this stream is at %+v; get a position from Seek or Next", at)
	}
	return nil
}

// Next fills dst with the shard's share of the batch at a position, and returns the position after
// it. It allocates nothing once dst has grown. It returns false, with no rows, if the position is
// past the spec's Epochs or on an error, which Err then returns.
func (s *Stream) Next(dst *Draw, at Position, shard Shard) (next Position, ok bool) {
	*dst, s.err = Draw{Rows: dst.Rows[:0]}, nil
	if s.spec.Epochs > 0 && at.Epoch >= s.spec.Epochs {
		return at, false
	}
	if s.err = s.Check(at, shard); s.err != nil {
		return at, false
	}
	s.drawFixed(dst, at.Offset, shard)
	if dst.EndsEpoch = at.Offset+dst.Total == s.length; dst.EndsEpoch {
		return Position{Step: at.Step + 1, Epoch: at.Epoch + 1}, true
	}
	return Position{Step: at.Step + 1, Epoch: at.Epoch, Offset: at.Offset + dst.Total}, true
}

// Err returns the error that stopped the last call of Next, or nil if it gave a batch or reached the end.
func (s *Stream) Err() error { return s.err }

// drawFixed computes only the shard's own rows.
func (s *Stream) drawFixed(dst *Draw, offset int, shard Shard) {
	dst.Total = min(s.spec.Batch, s.length-offset)
	size, group := dst.Total, max(s.plan.group, 1)
	if s.spec.Last == Pad {
		size = s.spec.Batch
	}
	from, to := shard.share(size / group)
	from, to = from*group, to*group
	dst.Rows = resize(dst.Rows, to-from)
	dst.Padding = max(0, to-max(from, dst.Total))
	for rest, at := dst.Rows, (offset+from)%s.length; len(rest) > 0; at = 0 {
		n := min(len(rest), s.length-at)
		s.plan.fill(rest[:n], at)
		rest = rest[n:]
	}
}

// Seek returns the position of a step, counted from 0 over all epochs, in constant time.
// The position may be past the spec's Epochs.
func (s *Stream) Seek(step int) (Position, error) {
	if step < 0 {
		return Position{}, invalid("step is %d; steps count from 0", step)
	}
	steps := s.StepsPerEpoch()
	at := Position{Step: step, Epoch: step / steps, Offset: step % steps * s.spec.Batch}
	if at.Epoch >= maxLength/s.plan.length {
		return Position{}, invalid("step %d is outside the stream; give an earlier one", step)
	}
	return at, nil
}

// StepsPerEpoch returns the number of batches in an epoch.
func (s *Stream) StepsPerEpoch() int {
	if s.spec.Last == Drop {
		return s.plan.length / s.spec.Batch
	}
	return (s.plan.length + s.spec.Batch - 1) / s.spec.Batch
}
