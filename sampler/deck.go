package sampler

import "github.com/samplestore/samplestore/internal/random"

// A deck deals the numbers below size without end, shuffling anew each time it runs out. Taken in
// hands from the start, no hand holds a number twice, even across a shuffle. The hand must not
// exceed the size.
//
// A hand that spans two rounds ends with the first numbers of the later round that it does not hold
// yet. This reorders only the head of that round, one hand's worth.
type deck struct {
	size, hand int
	key        random.Key
	effort     effort

	head      []int // of headRound
	headRound int   // 0 for none: that round has no earlier one to avoid
	scratch   []int
	held      []uint64 // a bit for each number, all clear between calls
}

// reset makes d another deck, and keeps its buffers.
func (d *deck) reset(size, hand int, k random.Key) {
	d.size, d.hand, d.key, d.headRound = size, hand, k, 0
}

// deal sets dst to the numbers that start at a place in the endless sequence.
func (d *deck) deal(dst []int, from int) {
	for round, offset := from/d.size, from%d.size; len(dst) > 0; round, offset = round+1, 0 {
		n := min(len(dst), d.size-offset)
		d.prepare(round, offset)
		d.read(dst[:n], round, offset)
		dst = dst[n:]
	}
}

// read needs prepare to have been called with the same round and offset.
func (d *deck) read(dst []int, round, offset int) {
	if round == d.headRound && round > 0 && offset < d.hand {
		n := copy(dst, d.head[offset:])
		dst, offset = dst[n:], offset+n
	}
	if len(dst) > 0 {
		count(dst, offset)
		permuteWith(d.effort, dst, d.size, d.key.Child(round))
	}
}

// prepare computes the head of a round, if it is reordered and offset lies in it. It goes back
// further than one round only if the size is under two hands, and never past an even finish.
func (d *deck) prepare(round, offset int) {
	if offset >= d.hand || round == d.headRound {
		return
	}
	carried := round * d.size % d.hand
	if carried == 0 {
		return
	}
	d.prepare(round-1, d.size-carried)
	d.scratch = resize(d.scratch, carried+d.hand)
	tail, fresh := d.scratch[:carried], d.scratch[carried:]
	d.read(tail, round-1, d.size-carried)
	count(fresh, 0)
	permuteWith(d.effort, fresh, d.size, d.key.Child(round))

	if words := d.size/64 + 1; words > len(d.held) {
		d.held = make([]uint64, max(words, 2*len(d.held)))
	}
	for _, number := range tail {
		d.held[uint(number)/64] |= 1 << (uint(number) % 64)
	}
	d.head, d.headRound = resize(d.head, d.hand), round
	wanted := d.hand - carried
	taken, passed := 0, wanted
	for _, number := range fresh {
		if taken < wanted && d.held[uint(number)/64]>>(uint(number)%64)&1 == 0 {
			d.head[taken] = number
			taken++
		} else {
			d.head[passed] = number
			passed++
		}
	}
	for _, number := range tail {
		d.held[uint(number)/64] = 0
	}
}
