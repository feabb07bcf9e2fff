package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

// A wideArraysStore keeps values both as arrays and as plain files.
type wideArraysStore struct {
	store  *store.Store
	dir    string
	tokens []uint32
}

func wideArraysBytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

func (s *wideArraysStore) writeArray(name string, values []uint32, perCall int) error {
	w, err := s.store.CreateArray(name, nil)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(values, perCall) {
		if err := store.AppendArray(w, part); err != nil {
			return err
		}
	}
	return w.Commit()
}

func (s *wideArraysStore) writeFile(name string, data []byte, perCall int) error {
	f, err := os.Create(filepath.Join(s.dir, name))
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 1<<20)
	for part := range slices.Chunk(data, perCall) {
		_, _ = w.Write(part) // Flush reports it
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close())
}

// reading makes a job on the first n tokens, which each side opens anew.
func (s *wideArraysStore) reading(ours func(a *store.Array) error, plain func(f *os.File, n int) error) func(int) (_, _ func() error) {
	return func(n int) (_, _ func() error) {
		name := fmt.Sprint("tokens-", n)
		_, err := s.store.Array(name)
		if errors.Is(err, store.ErrNotFound) {
			err = errors.Join(s.writeArray(name, s.tokens[:n], n), s.writeFile(name, wideArraysBytes(s.tokens[:n]), 4*n))
		}
		return func() error {
				a, openErr := s.store.Array(name)
				if err := cmp.Or(err, openErr); err != nil {
					return err
				}
				return ours(a)
			}, func() error {
				f, err := os.Open(filepath.Join(s.dir, name))
				if err != nil {
					return err
				}
				return errors.Join(plain(f, n), f.Close())
			}
	}
}

// ranges reads count ranges of a length, which lie at random, or end to end if count is 0.
func (s *wideArraysStore) ranges(length, count int) func(int) (_, _ func() error) {
	buf := make([]uint32, length)
	each := func(n int, read func(from, to int) error) (err error) {
		random := rand.New(rand.NewPCG(3, 9))
		for i := 0; i < cmp.Or(count, (n-1)/length+1) && err == nil; i++ {
			from := i * length
			if count > 0 {
				from = random.IntN(n)
			}
			to := min(from+length, n)
			if err = read(from, to); err == nil && buf[to-from-1] != s.tokens[to-1] {
				err = errors.New("wrong values")
			}
		}
		return err
	}
	return s.reading(func(a *store.Array) error {
		return each(a.Len(), func(from, to int) error { return wideArraysError(store.DecodeArrayRange(buf[:0], a, from, to)) })
	}, func(f *os.File, n int) error {
		return each(n, func(from, to int) error {
			return wideArraysError(f.ReadAt(wideArraysBytes(buf[:to-from]), 4*int64(from)))
		})
	})
}

func (s *wideArraysStore) gathers() func(int) (_, _ func() error) {
	rows, buf := make([]int, 256), make([]uint32, 256)
	each := func(n int, gather func() error) (err error) {
		random := rand.New(rand.NewPCG(4, 9))
		for batch := 0; batch < 500 && err == nil; batch++ {
			for i := range rows {
				rows[i] = random.IntN(n)
			}
			if err = gather(); err == nil && buf[0] != s.tokens[rows[0]] {
				err = errors.New("wrong values")
			}
		}
		return err
	}
	return s.reading(func(a *store.Array) error {
		return each(a.Len(), func() error { return wideArraysError(store.GatherArray(buf[:0], a, rows)) })
	}, func(f *os.File, n int) error {
		return each(n, func() (err error) {
			for i := 0; i < len(rows) && err == nil; i++ {
				_, err = f.ReadAt(wideArraysBytes(buf[i:i+1]), 4*int64(rows[i]))
			}
			return err
		})
	})
}

// fresh frees the name under which jobs write. A name left in use fails the next write.
func (s *wideArraysStore) fresh() string {
	_, _ = s.store.Remove("written", nil), os.Remove(filepath.Join(s.dir, "written"))
	return "written"
}

func (s *wideArraysStore) jobs(floats []float64) []wideArraysJob {
	write := func(perCall int) func(int) (_, _ func() error) {
		return func(n int) (_, _ func() error) {
			name := s.fresh()
			return func() error { return s.writeArray(name, s.tokens[:n], perCall) },
				func() error { return s.writeFile(name, wideArraysBytes(s.tokens[:n]), 4*perCall) }
		}
	}
	return []wideArraysJob{
		{row: "stored write", size: wideArraysValues, setUp: write(1 << 20)},
		{row: "stored write of 20 M values, one a call", size: wideArraysValues / 5, setUp: write(1)},
		{row: "stored write of 20 M floats as bins", size: wideArraysValues / 5, setUp: func(n int) (_, _ func() error) {
			name := s.fresh()
			return func() error {
				w, err := s.store.CreateBinnedArray(name, nil)
				if err != nil {
					return err
				}
				return errors.Join(w.Append(floats[:n]...), w.Commit())
			}, func() error { return s.writeFile(name, wideArraysBins(floats[:n]), n) }
		}},
		{row: "stored read in order", size: wideArraysValues, setUp: s.ranges(1<<16, 0)},
		{row: "stored read of 50,000 random windows of 2,048", size: wideArraysValues, fixed: true, setUp: s.ranges(2048, 50_000)},
		{row: "stored gather of 500 batches of 256", size: wideArraysValues, fixed: true, setUp: s.gathers()},
		{row: "Load", size: wideArraysValues, setUp: s.reading(
			func(a *store.Array) error { return wideArraysError(a.Load()) },
			func(f *os.File, n int) error { return wideArraysError(io.ReadFull(f, make([]byte, 4*n))) })},
	}
}

func (s *wideArraysStore) tenValues(r *Run) error {
	ten, calls := s.tokens[:10], 0
	compare := func(row string, n int, ours, plain func() error) error {
		return r.Compare(Comparison{
			Row: row + ", ten values", Repeats: 3, Ours: arraysRepeat("", 0, 1, r.Scaled(n), ours),
			Peers: []Contestant{arraysRepeat("plain", 0, 1, r.Scaled(n), plain)},
		})
	}
	next := func() string { calls++; return fmt.Sprint("ten-", calls) }
	ours, plain := s.ranges(len(ten), 0)(len(ten))
	return errors.Join(
		compare("encode and decode", 100_000,
			func() error { return wideArraysError(intarray.Decode[uint32](nil, intarray.Encode(ten))) },
			func() error { return wideArraysKeep(slices.Clone(ten)) }),
		compare("stored write", 50,
			func() error { return s.writeArray(next(), ten, len(ten)) },
			func() error { return s.writeFile(next(), wideArraysBytes(ten), 4*len(ten)) }),
		compare("stored open and read", 10_000, ours, plain))
}
