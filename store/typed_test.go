package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTensorsReadABatchAsNumbers(t *testing.T) {
	st := newStore(t)
	w := must(st.CreateDataset("d", &DatasetOptions{Schema: Schema{Format: "tensor", DType: "int16", Shape: []int{-1}}}))(t)
	require.NoError(t, commitAll(t, w, []Sequence{{Data: []byte{1, 0, 0xfe, 0xff}}, {}, {Key: "k", Data: []byte{0, 1}}}))
	ds := must(st.Dataset("d"))(t)
	var b Batch
	require.NoError(t, ds.ReadRows(&b, []int{2, 1, 0}))

	tensors := must(TensorsOf[int16](ds.Schema()))(t)
	require.Equal(t, []int16{256, 1, -2}, tensors.All(&b))
	require.Equal(t, []int16{1, -2}, tensors.At(&b, 2))
	require.Empty(t, tensors.At(&b, 1))
	require.Equal(t, []int{-1}, tensors.Shape())

	_, err := TensorsOf[uint16](ds.Schema())
	require.ErrorIs(t, err, ErrInvalid)
	_, err = TensorsOf[uint8](Schema{})
	require.ErrorIs(t, err, ErrInvalid)
}
