package main

import (
	"bytes"
	"encoding/gob"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// wholeReservoir works as go-cfr's does: an atomic ticket, a few locked generators, slots
// that share the caller's samples, and a save that writes them all as gob. Its slots are
// plain byte slices, which gob handles faster than go-cfr's interface values.
type wholeReservoir struct {
	seen       atomic.Int64
	_          cpu.CacheLinePad
	generators []lockedGenerator
	mu         sync.Mutex
	slots      [][]byte
}

type lockedGenerator struct {
	sync.Mutex
	*rand.Rand
	_ cpu.CacheLinePad
}

func newWholeReservoir(slots [][]byte, seen int) *wholeReservoir {
	w := &wholeReservoir{slots: slots, generators: make([]lockedGenerator, 2*runtime.NumCPU())}
	w.seen.Store(int64(seen))
	for i := range w.generators {
		w.generators[i].Rand = rand.New(rand.NewPCG(uint64(i), 1))
	}
	return w
}

// Add offers a sample to a reservoir that is already full.
func (w *wholeReservoir) Add(sample []byte) error {
	n := w.seen.Add(1)
	g := &w.generators[int(n)%len(w.generators)]
	g.Lock()
	slot := g.Int64N(n)
	g.Unlock()
	if slot < int64(len(w.slots)) {
		w.mu.Lock()
		w.slots[slot] = sample
		w.mu.Unlock()
	}
	return nil
}

func (w *wholeReservoir) save(path string, buf *bytes.Buffer) error {
	buf.Reset()
	if err := gob.NewEncoder(buf).Encode(w.slots); err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(buf.Bytes())
	return errors.Join(err, f.Sync(), f.Close())
}

func loadWholeReservoir(path string) (slots [][]byte, err error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return slots, gob.NewDecoder(bytes.NewReader(saved)).Decode(&slots)
}
