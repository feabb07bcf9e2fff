package store

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestColumnsAgreeWithTheBatch(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", append(sequences(0, 9), Sequence{}, Sequence{Data: []byte("plain")}))
	mixture := must(Mix(Part{ds, 1}, Part{must(ds.Subset(ByRange(5, 11)))(t), 1}))(t)
	var c Columns
	var data []byte
	for _, source := range []Source{ds, mixture} {
		for b, err := range must(st.Loader("", source, shuffled(4, 1), nil))(t).Batches(t.Context()) {
			require.NoError(t, err)
			first := len(c.Rows)
			c.Append(b)
			data = append(data, b.Bytes()...)
			for i := range b.Len() {
				j := first + i
				require.Equal(t, []int{b.Row(i), b.Samples(i), b.Class(i), b.Part(i)},
					[]int{int(c.Rows[j]), int(c.Samples[j]), int(c.Classes[j]), int(c.Parts[j])})
				require.Equal(t, b.Key(i), cmp.Or(string(c.Keys[c.KeyEnds[j]:c.KeyEnds[j+1]]), strconv.Itoa(b.Row(i))))
				require.Equal(t, string(b.Data(i)), string(data[c.DataEnds[j]:c.DataEnds[j+1]]))
			}
		}
	}
	require.Len(t, c.Rows, 11+17)
}
