package serve

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/serve/wire"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

// The formats that Python cannot take apart by itself.
const (
	formatCSV        = "csv"        // sent as JSON objects
	formatWebDataset = "webdataset" // sent as a column that maps extensions to contents
)

// A layout says how a body's data divides into sequences.
type layout struct {
	Count int `json:"count"`
	// Width is the size of each, or -1 if the record has a column of sizes.
	Width int `json:"width"`
}

// A batcher reads batches straight into a slot, and joins them into one body. It reuses its memory.
type batcher struct {
	batch.Columns
	batch  store.Batch
	schema store.Schema
}

func (e *batcher) start(schema store.Schema, slot []byte) {
	e.schema = schema
	e.Reset(slot)
}

// size returns about how many bytes the body has.
func (e *batcher) size() int { return len(e.Data) + len(e.Keys) + 32*len(e.Rows) }

// add appends the batch that read fills.
func (e *batcher) add(read func(*store.Batch) error) error {
	first, end := len(e.Rows), len(e.Data)
	room := e.Data[end:cap(e.Data)]
	if e.schema.Format == formatCSV {
		room = nil
	}
	batch.Of(&e.batch).Gather.Lent = room
	if err := read(&e.batch); err != nil {
		return err
	}
	e.Append(&e.batch)
	if e.schema.Format == formatCSV {
		e.Data = e.Data[:end]
		for i := range e.batch.Len() {
			e.Data = ingest.AppendText(e.Data, e.schema, e.batch.Data(i))
			e.Sizes[first+i], end = int64(len(e.Data)-end), len(e.Data)
		}
	}
	return nil
}

// readBatch returns the result of a call that reads one batch.
func (c *conn) readBatch(schema store.Schema, read func(*store.Batch) error) (any, error) {
	e := &c.readers[0]
	e.start(schema, c.ReplyMemory())
	if err := e.add(read); err != nil {
		return nil, err
	}
	l, b, err := e.finish()
	return withBody{l, b}, err
}

type sequenceResult struct {
	layout
	Key     string `json:"key"`
	Label   string `json:"label"`
	Samples int    `json:"samples"`
}

// readSequence is readBatch for one sequence, of which the head says all but the data.
func (c *conn) readSequence(schema store.Schema, read func(*store.Batch) error) (any, error) {
	e := &c.readers[0]
	e.start(schema, c.ReplyMemory())
	err := e.add(read)
	if err != nil {
		return nil, err
	}
	result, b := sequenceResult{layout{1, len(e.Data)}, e.batch.Key(0), e.batch.Label(0), e.batch.Samples(0)}, wire.Body{Data: e.Data}
	if schema.Format == formatWebDataset {
		_, b, err = e.finish()
	}
	return withBody{result, b}, err
}

// finish returns the body. Its record leaves out the columns that have nothing to say.
func (e *batcher) finish() (layout, wire.Body, error) {
	l, r, data := layout{Count: len(e.Rows)}, &record{rows: len(e.Rows)}, e.Data
	addNumbers(r, "row", e.Rows)
	if l.Count > 0 {
		l.Width = int(e.Sizes[0])
	}
	if addUnlessAll(r, "size", e.Sizes, int64(l.Width)) {
		l.Width = -1
	}
	addUnlessAll(r, "samples", e.Samples, 1)
	addUnlessAll(r, "class", e.Classes, -1)
	addUnlessAll(r, "part", e.Parts, 0)
	if len(e.Keys) > 0 {
		r.addBuffers("key", arrow.BinaryTypes.LargeString, arrow.GetBytes(e.KeyEnds), e.Keys)
	}
	if e.schema.Format == formatWebDataset {
		members, err := e.members()
		if err != nil {
			return l, wire.Body{}, err
		}
		r.add("members", members)
		data = data[:0]
	}
	start := min(wire.Aligned(len(data)), cap(data))
	out := bytes.NewBuffer(data[start:start])
	err := r.write(out)
	return l, wire.Body{Data: data, Record: out.Bytes()}, err
}

func addUnlessAll[T int32 | int64](r *record, name string, values []T, usual T) (added bool) {
	added = slices.ContainsFunc(values, func(v T) bool { return v != usual })
	if added {
		addNumbers(r, name, values)
	}
	return added
}

func (e *batcher) members() (_ arrow.Array, err error) {
	maps := array.NewMapBuilder(memory.DefaultAllocator, arrow.BinaryTypes.String, arrow.BinaryTypes.LargeBinary, false)
	extensions, contents := maps.KeyBuilder().(*array.StringBuilder), maps.ItemBuilder().(*array.BinaryBuilder)
	contents.ReserveData(len(e.Data))
	var members []ingest.Member
	rest := e.Data
	for i, row := range e.Rows {
		if members, err = ingest.Members(members[:0], rest[:e.Sizes[i]]); err != nil {
			return nil, fmt.Errorf("row %d: %w", row, err)
		}
		rest = rest[e.Sizes[i]:]
		maps.Append(true)
		for _, member := range members {
			extensions.Append(member.Ext)
			contents.Append(member.Data)
		}
	}
	return maps.NewArray(), nil
}
