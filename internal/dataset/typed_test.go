package dataset_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func TestTensorsReadABatchAsNumbers(t *testing.T) {
	st := NewStore(t)
	w := Must(st.CreateDataset("d", &DatasetOptions{Schema: Schema{Format: "tensor", DType: "int16", Shape: []int{-1}}}))(t)
	require.NoError(t, CommitAll(t, w, []Sequence{{Data: []byte{1, 0, 0xfe, 0xff}}, {}, {Key: "k", Data: []byte{0, 1}}}))
	ds := Must(st.Dataset("d"))(t)
	var b Batch
	require.NoError(t, ds.ReadRows(&b, []int{2, 1, 0}))

	tensors := Must(TensorsOf[int16](ds.Schema()))(t)
	require.Equal(t, []int16{256, 1, -2}, tensors.All(&b))
	require.Equal(t, []int16{1, -2}, tensors.At(&b, 2))
	require.Empty(t, tensors.At(&b, 1))
	require.Equal(t, []int{-1}, tensors.Shape())

	_, err := TensorsOf[uint16](ds.Schema())
	require.ErrorIs(t, err, ErrInvalid)
	_, err = TensorsOf[uint8](Schema{})
	require.ErrorIs(t, err, ErrInvalid)
}

func TestATypedDatasetRefusesRecordsOfOtherSizes(t *testing.T) {
	st := NewStore(t)
	lists := Must(st.CreateDataset("lists", &DatasetOptions{Schema: Schema{DType: "uint16", Shape: []int{-1}}}))(t)
	require.ErrorIs(t, lists.Append(Sequence{Data: make([]byte, 3)}), ErrInvalid)
	require.NoError(t, CommitAll(t, lists, []Sequence{{Data: make([]byte, 6)}, {Data: make([]byte, 6), Samples: 10}, {}}))
	ds := Must(st.Dataset("lists"))(t)
	require.Equal(t, 3+10+1, ds.Stats().Samples)
	require.Equal(t, "tensor", ds.Schema().Format)

	rows := Must(st.CreateDataset("rows", &DatasetOptions{Schema: Schema{DType: "float32", Shape: []int{2, 3}}}))(t)
	require.NoError(t, CommitAll(t, rows, []Sequence{{Data: make([]byte, 24)}}))
	more := Must(st.AppendDataset("rows"))(t)
	require.ErrorIs(t, more.Append(Sequence{Data: make([]byte, 20)}), ErrInvalid)
	require.NoError(t, CommitAll(t, more, []Sequence{{Data: make([]byte, 24)}}))
	require.Equal(t, 2, Must(st.Dataset("rows"))(t).Stats().Samples)

	for _, schema := range []Schema{
		{DType: "u16"}, {Format: "tensor"}, {Format: "csv", DType: "int8"},
		{DType: "int8", Shape: []int{-1, 3}}, {DType: "int64", Shape: []int{1 << 20, 1 << 20}},
	} {
		_, err := st.CreateDataset("bad", &DatasetOptions{Schema: schema})
		require.ErrorIs(t, err, ErrInvalid, "%+v", schema)
	}
}
