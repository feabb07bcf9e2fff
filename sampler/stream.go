package sampler

import (
	"cmp"
	"math"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

const (
	// maxBatch bounds the rows of a batch, and so the memory that a spec can make Next allocate.
	maxBatch = 1 << 28
	// maxLength bounds the rows of an epoch and of a whole stream, so that sums of them cannot overflow.
	maxLength = math.MaxInt / 4
)

// A Position is the place of a batch in a stream. It is the same on all ranks, and the zero
// Position is the start. Stores keep it under the msgpack names.
type Position struct {
	Step   int `json:"step" msgpack:"Step"`     // batches before this one, in all epochs
	Epoch  int `json:"epoch" msgpack:"Epoch"`   // from 0
	Offset int `json:"offset" msgpack:"Offset"` // rows of the epoch before this batch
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
	budget *budget // nil if batches have a fixed size
	epoch  int     // the plan's current epoch, or -1
	length int     // the rows of it that are used
	padded bool    // the last draw went back to the epoch's first rows
	err    error
}

// New binds spec to data. An impossible spec gives ErrInvalid, with what to change. It reads the
// labels, chunks or sample counts that the spec needs, and otherwise takes constant time and memory.
func New(spec Spec, data Data) (*Stream, error) {
	spec = spec.withDefaults()
	if err := spec.check(); err != nil {
		return nil, err
	}
	root := random.Seed(spec.Seed)
	p, err := bind(spec.Order, data, root)
	if err != nil {
		return nil, err
	}
	s := &Stream{spec: spec, plan: p, epoch: -1}
	if spec.MaxSamples > 0 {
		if s.budget, err = newBudget(spec, p.walker, data, root.Child(-2)); err != nil {
			return nil, err
		}
	}
	used, err := s.usable(p.length)
	if err != nil {
		return nil, err
	}
	if w, ok := p.walker.(*mixWalker); ok {
		// The rows of a dropped batch open the next epoch. To skip them would skew the proportions.
		w.length, s.plan.length = used, used
	}
	return s, nil
}

// usable returns how many rows of an epoch are put into batches.
func (s *Stream) usable(length int) (int, error) {
	if s.spec.Last != Drop {
		return length, nil
	}
	if length < s.spec.Batch {
		return 0, errs.Invalidf("an epoch has %d rows, so dropping a short batch of %d leaves nothing; lower the batch or keep the last one",
			length, s.spec.Batch)
	}
	return length - length%s.spec.Batch, nil
}

// checkEpoch refuses an epoch whose rows, counted from the start of the stream, might overflow.
func checkEpoch(epoch, length int) error {
	if epoch < 0 || epoch >= maxLength/length {
		return errs.Invalidf("epoch %d is outside the stream; give an earlier position", epoch)
	}
	return nil
}

func (s *Stream) enter(epoch int) error {
	if epoch == s.epoch && epoch >= 0 {
		return nil
	}
	s.epoch = -1
	if err := checkEpoch(epoch, s.plan.length); err != nil {
		return err
	}
	length, err := s.plan.enter(epoch)
	if err != nil {
		return err
	}
	if s.length, err = s.usable(length); err != nil {
		return err
	}
	if s.budget != nil {
		s.budget.enter(epoch, length)
	}
	s.epoch = epoch
	return nil
}

// CheckShard reports whether the shard exists, and the batches are large enough to feed its world.
func (s *Stream) CheckShard(shard Shard) error {
	world := cmp.Or(shard.World, 1)
	switch {
	case shard.Rank < 0 || shard.Rank >= world:
		return errs.Invalidf("there is no rank %d in a world of %d; ranks run from 0 to world-1", shard.Rank, world)
	case s.plan.group > 0 && world > s.spec.Batch/s.plan.group:
		return errs.Invalidf("%d classes a batch cannot feed %d ranks, which get whole classes; raise p", s.spec.Batch/s.plan.group, world)
	case s.spec.Batch > 0 && world > s.spec.Batch:
		return errs.Invalidf("a batch of %d cannot feed %d ranks; batch counts the rows of all ranks together, so raise it", s.spec.Batch, world)
	}
	return nil
}

// Check reports whether Next can be called with a position and a shard that came from outside.
func (s *Stream) Check(at Position, shard Shard) error {
	if err := s.CheckShard(shard); err != nil {
		return err
	}
	if err := s.enter(at.Epoch); err != nil {
		return err
	}
	if at.Step < 0 || at.Offset < 0 || at.Offset >= s.length || s.budget == nil && at.Offset%s.spec.Batch != 0 {
		return noBatchAt(at.Epoch, at.Offset)
	}
	return nil
}

func noBatchAt(epoch, offset int) error {
	return errs.Invalidf("no batch starts at offset %d of epoch %d; get a position from Seek or Next", offset, epoch)
}

// Next fills dst with the shard's share of the batch at a position, and returns the position after
// it. It allocates nothing once its buffers have grown. It returns false, with no rows, if the
// position is past the spec's Epochs or on an error, which Err then returns.
func (s *Stream) Next(dst *Draw, at Position, shard Shard) (next Position, ok bool) {
	*dst, s.err = Draw{Rows: dst.Rows[:0]}, nil
	if s.spec.Epochs > 0 && at.Epoch >= s.spec.Epochs {
		return at, false
	}
	s.err = s.draw(dst, at, shard)
	if s.err != nil {
		*dst = Draw{Rows: dst.Rows[:0]}
		return at, false
	}
	next = s.after(at, dst.Total)
	dst.EndsEpoch = next.Offset == 0
	return next, true
}

// Err returns the error that stopped the last call of Next, or nil if it gave a batch or reached the end.
func (s *Stream) Err() error { return s.err }

// after returns the position that follows a batch of the current epoch.
func (s *Stream) after(at Position, rows int) Position {
	if at.Offset+rows == s.length {
		return Position{Step: at.Step + 1, Epoch: at.Epoch + 1}
	}
	return Position{Step: at.Step + 1, Epoch: at.Epoch, Offset: at.Offset + rows}
}

func (s *Stream) draw(dst *Draw, at Position, shard Shard) error {
	if err := s.Check(at, shard); err != nil {
		return err
	}
	if s.budget == nil {
		return s.drawFixed(dst, at.Offset, shard)
	}
	rows, err := s.budget.batch(at.Offset)
	from, to := shard.share(len(rows))
	dst.Rows, dst.Total = append(dst.Rows, rows[from:to]...), len(rows)
	return err
}

// drawFixed computes only the shard's own rows.
func (s *Stream) drawFixed(dst *Draw, offset int, shard Shard) error {
	dst.Total = min(s.spec.Batch, s.length-offset)
	size, group := dst.Total, max(s.plan.group, 1)
	if s.spec.Last == Pad {
		size = s.spec.Batch
	}
	from, to := shard.share(size / group)
	from, to = from*group, to*group
	dst.Rows = resize(dst.Rows, to-from)
	dst.Padding = max(0, to-max(from, dst.Total))
	s.padded = dst.Padding > 0
	for rest, at := dst.Rows, (offset+from)%s.length; len(rest) > 0; at = 0 {
		n := min(len(rest), s.length-at)
		if err := s.plan.fill(rest[:n], at); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// Ahead tells a reader which chunks to fetch from the disk. It is a hint, and no part of the stream.
type Ahead struct {
	// Moved is set if the stream has gone on to other chunks, such as those that were last in Soon.
	Moved bool
	// Now has the chunks in use that were not in the last Soon, and Soon those that come after.
	Now, Soon []Chunk
}

// ReadAhead sets dst to what the calls of Next have changed since the last ReadAhead.
// Only Window and Sequential know their chunks ahead.
func (s *Stream) ReadAhead(dst *Ahead) {
	*dst = Ahead{Now: dst.Now[:0], Soon: dst.Soon[:0]}
	if !s.padded { // a few repeats are not worth their whole window
		readAhead(dst, s.plan.walker)
	}
}
