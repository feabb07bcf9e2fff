package storetest

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

// NumberCodec stores a number with padding, whose length depends on it.
type NumberCodec struct{ Padding int }

// Name implements codec.Codec.
func (NumberCodec) Name() string { return "number" }

// Encode refuses a negative number.
func (c NumberCodec) Encode(dst []byte, n int) ([]byte, error) {
	if n < 0 {
		return dst, errors.New("negative")
	}
	return append(binary.AppendUvarint(dst, uint64(n)), make([]byte, c.Padding+n%3)...), nil
}

// Decode implements codec.Codec.
func (NumberCodec) Decode(dst *int, data []byte) error {
	n, _ := binary.Uvarint(data)
	*dst = int(n)
	return nil
}

// OpenNumbers opens a reservoir of numbers.
func OpenNumbers(t testing.TB, st *store.Store, name string, o store.ReservoirOptions) *store.Reservoir[int] {
	t.Helper()
	return Must(store.OpenReservoir(st, name, NumberCodec{}, o))(t)
}

// AddRange offers the numbers from to to-1.
func AddRange(t testing.TB, r *store.Reservoir[int], from, to int) {
	t.Helper()
	for n := from; n < to; n++ {
		if err := r.Add(n); err != nil {
			require.NoError(t, err)
		}
	}
}

// NumbersOf returns the numbers held, by slot.
func NumbersOf(t testing.TB, r *store.Reservoir[int]) []int {
	t.Helper()
	held := []int{}
	for n, err := range r.All() {
		if err != nil {
			require.NoError(t, err)
		}
		held = append(held, n)
	}
	return held
}
