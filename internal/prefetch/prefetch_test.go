package prefetch_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/prefetch"
)

type item struct{ number, square int }

// squares has an item of 100 bytes for each number below end, which take different times to read.
type squares struct{ next, end int }

func (s *squares) Plan(it *item) bool {
	*it = item{s.next, -1}
	s.next++
	return it.number < s.end
}

func (s *squares) Read(it *item) (int, bool) {
	time.Sleep(time.Duration(rand.New(rand.NewPCG(1, uint64(it.number))).IntN(100)))
	it.square = it.number * it.number
	return 100, true
}

func TestItemsComeInOrder(t *testing.T) {
	for _, options := range []prefetch.Options{{ConsumerReads: true}, {Workers: 1}, {Workers: 4}, {Workers: 3, ConsumerReads: true, MaxBytes: 250}} {
		synctest.Test(t, func(t *testing.T) {
			q := prefetch.Start(&squares{end: 200}, make([]item, 4), options)
			defer q.Stop()
			for n := range 200 {
				require.Equal(t, item{n, n * n}, *q.Next())
			}
			require.Equal(t, item{200, -1}, *q.Next())
		})
	}
}

func TestLargeItemsAreReadLessFarAhead(t *testing.T) {
	for maxBytes, ahead := range map[int]int{0: 4, 50: 1, 250: 2} {
		synctest.Test(t, func(t *testing.T) {
			source := &squares{end: 100}
			q := prefetch.Start(source, make([]item, 5), prefetch.Options{Workers: 4, MaxBytes: maxBytes, ConsumerReads: true})
			for range 10 {
				q.Next()
				time.Sleep(time.Second) // for the workers to run ahead
			}
			q.Stop()
			require.Equal(t, 10+ahead, source.next)
		})
	}
}
