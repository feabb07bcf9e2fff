package dataset_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec/intarray"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func TestRowsThatEndInTheirOwnChecksumAreToldApart(t *testing.T) {
	st := NewStore(t)
	tokens := func(name string, values ...uint16) *Dataset {
		return CreateDataset(t, st, name, []Sequence{{Data: intarray.Encode(values).Bytes()}})
	}
	a, b := tokens("a", 0, 900, 17, 400), tokens("b", 900, 33, 0, 512)
	require.Equal(t, a.Manifest().Bytes, b.Manifest().Bytes)
	TakeKeys(t, Must(st.Loader("train", a, Shuffled(1, 0), nil))(t), 1)
	st = Reopen(t, st)

	_, err := st.Loader("train", Must(st.Dataset("b"))(t), Shuffled(1, 0), nil)
	require.ErrorIs(t, err, ErrMismatch)
	require.NotEqual(t, a.Manifest().BlockSalts, b.Manifest().BlockSalts, "or a reader with no lock could take one block for the other")
}
