package serve

import (
	"bytes"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

// The formats that Python cannot take apart by itself.
const (
	formatCSV        = "csv"        // sent as JSON objects
	formatWebDataset = "webdataset" // sent with a further column that maps extensions to contents
)

// A batchEncoder joins batches into one record, with a row for each sequence. It reuses its memory.
type batchEncoder struct {
	scratch store.Batch // for a call that reads one batch
	schema  store.Schema

	store.Columns
	data []byte
	// borrowed stands for data while that would be a copy of one batch.
	borrowed []byte
}

func (e *batchEncoder) reset(schema store.Schema) {
	e.schema, e.data, e.borrowed = schema, e.data[:0], nil
	e.Reset()
}

func (e *batchEncoder) release() { e.scratch.Release() }

// size returns about how many bytes the record has.
func (e *batchEncoder) size() int {
	return len(e.data) + len(e.borrowed) + len(e.Keys) + 32*len(e.Rows)
}

// add appends a batch. If it is the last, it must stay valid until the record has been written.
func (e *batchEncoder) add(b *store.Batch, last bool) {
	first := len(e.DataEnds)
	e.Append(b)
	switch {
	case e.schema.Format == formatCSV:
		for i := range b.Len() {
			e.data = ingest.AppendText(e.data, e.schema, b.Data(i))
			e.DataEnds[first+i] = int64(len(e.data))
		}
	case last && len(e.data) == 0:
		e.borrowed = b.Bytes()
	default:
		e.data = append(e.data, b.Bytes()...)
	}
}

// one returns the result of a call that has read the scratch batch.
func (e *batchEncoder) one(schema store.Schema, err error) (any, error) {
	e.reset(schema)
	e.add(&e.scratch, true)
	return withBody{body: e.write}, err
}

func (e *batchEncoder) write(out *bytes.Buffer) error {
	r := &record{rows: len(e.Rows)}
	data := e.data
	if e.borrowed != nil {
		data = e.borrowed
	}
	if size := e.commonSize(); size > 0 {
		r.addBuffers("data", &arrow.FixedSizeBinaryType{ByteWidth: size}, data)
	} else {
		r.addBuffers("data", arrow.BinaryTypes.LargeBinary, arrow.GetBytes(e.DataEnds), data)
	}
	r.addBuffers("key", arrow.BinaryTypes.LargeString, arrow.GetBytes(e.KeyEnds), e.Keys)
	addNumbers(r, "row", e.Rows)
	addNumbers(r, "samples", e.Samples)
	addNumbers(r, "class", e.Classes)
	addNumbers(r, "part", e.Parts)
	if e.schema.Format == formatWebDataset {
		members, err := e.members(data)
		if err != nil {
			return err
		}
		r.add("members", members)
	}
	return r.write(out)
}

// commonSize returns the size of every sequence's data, or 0 if they differ.
func (e *batchEncoder) commonSize() int {
	if len(e.Rows) == 0 {
		return 0
	}
	size := e.DataEnds[1]
	for i, end := range e.DataEnds {
		if end != int64(i)*size {
			return 0
		}
	}
	return int(size)
}

func (e *batchEncoder) members(data []byte) (_ arrow.Array, err error) {
	maps := array.NewMapBuilder(memory.DefaultAllocator, arrow.BinaryTypes.String, arrow.BinaryTypes.LargeBinary, false)
	extensions, contents := maps.KeyBuilder().(*array.StringBuilder), maps.ItemBuilder().(*array.BinaryBuilder)
	contents.ReserveData(len(data))
	var members []ingest.Member
	for i, row := range e.Rows {
		if members, err = ingest.Members(members[:0], data[e.DataEnds[i]:e.DataEnds[i+1]]); err != nil {
			return nil, fmt.Errorf("row %d: %w", row, err)
		}
		maps.Append(true)
		for _, member := range members {
			extensions.Append(member.Ext)
			contents.Append(member.Data)
		}
	}
	return maps.NewArray(), nil
}
