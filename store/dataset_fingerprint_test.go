package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec/intarray"
)

func TestRowsThatEndInTheirOwnChecksumAreToldApart(t *testing.T) {
	st := newStore(t)
	tokens := func(name string, values ...uint16) *Dataset {
		return createDataset(t, st, name, []Sequence{{Data: intarray.Encode(values).Bytes()}})
	}
	a, b := tokens("a", 0, 900, 17, 400), tokens("b", 900, 33, 0, 512)
	require.Equal(t, a.m.Bytes, b.m.Bytes)
	takeKeys(t, must(st.Loader("train", a, shuffled(1, 0), nil))(t), 1)
	st = reopen(t, st)

	_, err := st.Loader("train", must(st.Dataset("b"))(t), shuffled(1, 0), nil)
	require.ErrorIs(t, err, ErrMismatch)
	require.NotEqual(t, a.m.BlockSalts, b.m.BlockSalts, "or a reader with no lock could take one block for the other")
}
