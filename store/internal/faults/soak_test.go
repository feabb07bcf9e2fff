package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// sealed returns random bytes that end in their own hash.
func sealed(r *rand.Rand, size int) []byte {
	b := append(randomBytes(r, 8), make([]byte, size)...)
	return binary.LittleEndian.AppendUint64(b, xxh3.Hash(b))
}

func checkSealed(b []byte) error {
	if n := len(b) - 8; n < 0 || binary.LittleEndian.Uint64(b[n:]) != xxh3.Hash(b[:n]) {
		return errors.New("wrong bytes")
	}
	return nil
}

func importSealed(st *store.Store, name string, r *rand.Rand) error {
	w, err := st.CreateDataset(name, nil)
	if err != nil {
		return err
	}
	for row := range 500 {
		if err := w.Append(store.Sequence{Key: fmt.Sprint("key-", row), Data: sealed(r, r.IntN(1000))}); err != nil {
			return err
		}
	}
	return w.Commit()
}

func drawSealed(replay *store.Reservoir[[]byte], err error) error {
	samples := make([][]byte, 16)
	if err == nil {
		err = replay.Sample(samples)
	}
	for i := 0; i < len(samples) && err == nil; i++ {
		err = checkSealed(samples[i])
	}
	return err
}

// A soak is one opening of a store, which many goroutines use until Close comes upon them.
type soak struct {
	st     *store.Store
	train  *store.Dataset
	replay *store.Reservoir[[]byte]
	loader *store.Loader
}

func (s *soak) work() map[string]func(*rand.Rand) error {
	add := func(r *rand.Rand) error { return s.replay.Add(sealed(r, r.IntN(8000))) }
	return map[string]func(*rand.Rand) error{
		"adds": add, "more adds": add,
		"draws":       func(*rand.Rand) error { return drawSealed(s.replay, nil) },
		"batches":     s.batches,
		"checkpoints": s.checkpoint,
		"imports":     s.importAndRemove,
		"live reads":  s.readLive,
		"gets": func(r *rand.Rand) error {
			seq, err := s.train.Get(fmt.Sprint("key-", r.IntN(500)))
			if err != nil {
				return err
			}
			return checkSealed(seq.Data)
		},
	}
}

func (s *soak) batches(r *rand.Rand) error {
	for b, err := range s.loader.Batches(context.Background()) {
		if err == nil {
			err = checkSealed(b.Data(0))
		}
		if err != nil || r.IntN(20) == 0 {
			return err
		}
	}
	return nil
}

func (s *soak) checkpoint(r *rand.Rand) error {
	cp, err := s.st.Checkpoint(store.CheckpointOptions{Blobs: map[string]io.Reader{"model": bytes.NewReader(sealed(r, 100_000))}})
	if err != nil {
		return err
	}
	if r.IntN(10) == 0 {
		_, err = s.st.Rollback(cp.ID)
		return err
	}
	return drawSealed(store.OpenReservoirAt(cp, "replay", codec.Bytes{}))
}

func (s *soak) importAndRemove(r *rand.Rand) error {
	if err := s.st.Remove("scratch", nil); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return importSealed(s.st, "scratch", r)
}

func (s *soak) readLive(r *rand.Rand) error {
	if _, err := s.train.At(0); err != nil {
		return err // the writer has closed
	}
	if r.IntN(4) == 0 {
		_, err := store.Verify(context.Background(), s.st.Path(), nil)
		return lapsed(err)
	}
	reader, err := store.Open(s.st.Path(), &store.Options{ReadOnly: true, Yield: true, LockTimeout: time.Minute})
	if err != nil {
		return lapsed(err)
	}
	defer reader.Close()
	return lapsed(drawSealed(store.OpenReservoir(reader, "replay", codec.Bytes{}, store.ReservoirOptions{})))
}

// lapsed gives ErrClosed for what a live reader may be told when its writer closes.
func lapsed(err error) error {
	if errors.Is(err, store.ErrChanged) || errors.Is(err, store.ErrLocked) {
		return store.ErrClosed
	}
	return err
}

func openSoak(t *testing.T, path string, r *rand.Rand) *soak {
	s := &soak{st: must(store.Open(path, nil))(t)}
	s.replay = must(store.OpenReservoir(s.st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: 1000, Policy: store.Newest}))(t)
	if s.replay.Len() == 0 {
		require.NoError(t, errors.Join(importSealed(s.st, "train", r), s.replay.Add(sealed(r, 1)), s.st.Flush()))
	}
	s.train = must(s.st.Dataset("train"))(t)
	s.loader = must(s.st.Loader("main", s.train, sampler.Spec{Order: sampler.Shuffle{}, Batch: 8}, nil))(t)
	return s
}

// resources are what a process holds once its garbage is collected.
type resources struct{ goroutines, descriptors, heap, file int }

func measure(t *testing.T, path string) resources {
	runtime.GC()
	runtime.GC() // the first ran the handles' cleanups
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	descriptors, _ := os.ReadDir("/proc/self/fd") // none on other systems
	return resources{runtime.NumGoroutine(), len(descriptors), int(stats.HeapAlloc), int(must(os.Stat(path))(t).Size())}
}

func TestSoak(t *testing.T) {
	path, r := filepath.Join(t.TempDir(), "run.db"), rand.New(rand.NewPCG(*seed, 5))
	length := time.Duration(runs(3, 600)) * time.Second
	var history []resources
	done := map[string]*atomic.Int64{}
	for start := time.Now(); time.Since(start) < length && !t.Failed() || len(history) < 3; {
		s := openSoak(t, path, r)
		var workers sync.WaitGroup
		for name, work := range s.work() {
			if done[name] == nil {
				done[name] = new(atomic.Int64)
			}
			own, count := rand.New(rand.NewPCG(r.Uint64(), 0)), done[name]
			workers.Go(func() {
				err := work(own)
				for ; err == nil; err = work(own) {
					count.Add(1)
					runtime.Gosched()
				}
				assert.ErrorIs(t, err, store.ErrClosed, name)
			})
		}
		// A few openings are long, so that growth within one would show.
		open := time.Duration(r.Int64N(int64(time.Second)))
		if len(history)%20 == 19 {
			open = length / 20
		}
		time.Sleep(open)
		watchdog := time.AfterFunc(2*time.Minute, func() { panic("deadlock") })
		require.NoError(t, s.st.Close())
		workers.Wait()
		watchdog.Stop()
		must(store.Verify(t.Context(), path, nil))(t)
		history = append(history, measure(t, path))
	}
	counts := tally{"openings": len(history)}
	for name, n := range done {
		counts[name] = int(n.Load())
	}
	var peaks []resources
	for third := range slices.Chunk(history, (len(history)+2)/3) {
		peak := third[0]
		for _, m := range third {
			// A goroutine that is ending may still be counted, so it is the least that shows a leak.
			peak = resources{min(peak.goroutines, m.goroutines), max(peak.descriptors, m.descriptors), max(peak.heap, m.heap), max(peak.file, m.file)}
		}
		peaks = append(peaks, peak)
	}
	t.Logf("%v\nby thirds: %+v", counts, peaks)
	middle, last := peaks[len(peaks)-2], peaks[len(peaks)-1]
	require.LessOrEqual(t, last.descriptors, peaks[0].descriptors)
	if *full {
		require.LessOrEqual(t, last.goroutines, peaks[0].goroutines)
		require.Less(t, last.heap, middle.heap*5/4)
		require.Less(t, last.file, middle.file*5/4)
	}
}
